/* ---- Choosing a device by the spec's `device` and `requires` ---- */

enum { REPRO_NAME_ROOM = 1024, REPRO_MOST_DEVICES = 256 };

/* Holds no pointer, as it goes from a worker to the watcher through a file. */
typedef struct {
    unsigned platform_index, index;
    char platform[REPRO_NAME_ROOM], platform_vendor[REPRO_NAME_ROOM], platform_version[REPRO_NAME_ROOM];
    char name[REPRO_NAME_ROOM], board[REPRO_NAME_ROOM], vendor[REPRO_NAME_ROOM], type[16];
    char version[REPRO_NAME_ROOM], c_version[REPRO_NAME_ROOM], driver[REPRO_NAME_ROOM], library[4096];
    char extensions[32768], abilities[256]; /* with a space on either side of each */
    uint64_t work_group_size;
} repro_device;

typedef struct {
    repro_device *devices;
    size_t count;
} repro_installed;

typedef struct {
    char *letters; /* folded, with the dot that ties a number to one before it */
    char sign;     /* a + or - that follows */
    int joined;    /* the sign leads on to another word, as in `pthread-skylake` but not `xnack+` */
} repro_word;

/* Beyond ASCII, everything is a letter but the blocks of punctuation and symbols, such as the trade marks. */
static int repro_is_letter(uint32_t c)
{
    if (c < 0x80)
        return (c >= '0' && c <= '9') || ((c | 32) >= 'a' && (c | 32) <= 'z');
    if (c < 0xC0)
        return strchr("\252\262\263\265\271\272\274\275\276", (int)c) != NULL;
    return c != 0xD7 && c != 0xF7 && !(c >= 0x2B0 && c < 0x370) && !(c >= 0x2000 && c < 0x2C00)
        && !(c >= 0x3000 && c < 0x3040) && !(c >= 0xFE00 && c < 0xFF10) && !(c >= 0xFFE0 && c < 0x20000);
}

/* For Latin-1, Greek and Cyrillic. */
static uint32_t repro_fold(uint32_t c)
{
    int is_upper = (c >= 'A' && c <= 'Z') || (c >= 0xC0 && c <= 0xDE) || (c >= 0x391 && c <= 0x3AB)
        || (c >= 0x410 && c <= 0x42F);
    return is_upper ? c + 32 : c >= 0x400 && c < 0x410 ? c + 80 : c == 0x3C2 ? 0x3C3 : c;
}

static int repro_letter_at(const char *at, const char *end)
{
    return at < end && repro_is_letter(repro_next_character(&at, end));
}

static size_t repro_words(const char *text, repro_word **words)
{
    const char *at = text, *end = text + strlen(text);
    size_t count = 0;
    *words = repro_zeroed(sizeof **words * (size_t)(end - text));
    while (at < end) {
        repro_text letters = {0};
        if (*at == '.' && at > text && at[-1] >= '0' && at[-1] <= '9' && at[1] >= '0' && at[1] <= '9')
            repro_add(&letters, "%c", *at++);
        while (repro_letter_at(at, end)) {
            uint32_t folded = repro_fold(repro_next_character(&at, end));
            repro_add(&letters, folded == 0xDF ? "73,73," : "%x,", (unsigned)folded); /* sharp s is ss */
        }
        if (!letters.size) {
            repro_next_character(&at, end);
            continue;
        }
        repro_word *word = &(*words)[count++];
        word->letters = letters.bytes;
        word->sign = *at == '+' || *at == '-' ? *at : 0;
        word->joined = word->sign && repro_letter_at(at + 1, end);
    }
    return count;
}

/* Whether `wanted` is a run of whole words or numbers in `text`, in any case. */
static int repro_has_words(const char *text, const char *wanted)
{
    repro_word *words, *needle;
    size_t count = repro_words(text, &words), length = repro_words(wanted, &needle);
    for (size_t start = 0; length && start + length <= count; start++) {
        size_t at = 0;
        while (at < length && !strcmp(words[start + at].letters, needle[at].letters)
               && (!needle[at].sign || needle[at].joined || needle[at].sign == words[start + at].sign))
            at++;
        if (at == length)
            return 1;
    }
    return 0;
}

/* Why the selector does not accept the device; NULL if it does. */
static char *repro_why_not(const repro_selector *wanted, const repro_device *found)
{
    repro_text why = {0};
    if (wanted->platform && !repro_has_words(found->platform, wanted->platform)
        && !repro_has_words(found->platform_vendor, wanted->platform))
        repro_add_item(&why, "; ", repro_format("its platform is not '%s'", wanted->platform));
    if (wanted->name && !repro_has_words(found->name, wanted->name) && !repro_has_words(found->board, wanted->name))
        repro_add_item(&why, "; ", repro_format("its name is not '%s'", wanted->name));
    if (wanted->driver && !repro_has_words(found->driver, wanted->driver))
        repro_add_item(&why, "; ", repro_format("its driver is not '%s'", wanted->driver));
    if (wanted->type && strcmp(wanted->type, "any") && strcmp(wanted->type, found->type))
        repro_add_item(&why, "; ", repro_format("its type is %s, not %s", found->type, wanted->type));
    return why.bytes;
}

static int repro_has(const char *spaced, const char *name)
{
    return strstr(spaced, repro_format(" %s ", name)) != NULL;
}

/* The number in `OpenCL 3.0 CUDA` or `2.0`, as one that can be compared; 0 where there is none. */
static uint64_t repro_version_of(const char *text)
{
    char *rest;
    uint64_t major = strtoull(text + strcspn(text, "0123456789"), &rest, 10);
    return major << 32 | (*rest == '.' && rest[1] >= '0' && rest[1] <= '9' ? strtoull(rest + 1, NULL, 10) : 0);
}

/* Gives a selector a device of its own, moving earlier selectors to other devices where that makes room. */
static int repro_place(const repro_selector *wanted, repro_installed all, const repro_selector **taken, char *tried)
{
    for (size_t at = 0; at < all.count; at++)
        if (!tried[at] && !repro_why_not(wanted, &all.devices[at])) {
            tried[at] = 1;
            if (!taken[at] || repro_place(taken[at], all, taken, tried))
                return taken[at] = wanted, 1;
        }
    return 0;
}

static int repro_has_companions(const repro_requires *needed, repro_installed all, size_t chosen)
{
    const repro_selector *taken[REPRO_MOST_DEVICES] = {0};
    for (int each = 0; each < needed->device_count; each++) {
        char tried[REPRO_MOST_DEVICES] = {0};
        tried[chosen] = 1;
        if (!repro_place(&needed->devices[each], all, taken, tried))
            return 0;
    }
    return 1;
}

static void repro_add_lacking(repro_text *lacking, const repro_ability *abilities, const repro_device *found)
{
    for (; abilities && abilities->name; abilities++)
        if (!repro_has(found->abilities, abilities->name))
            repro_add_item(lacking, ", ", abilities->wording);
}

/* What `requires` asks for that the device or its machine lacks; NULL if nothing. */
static char *repro_unmet(const repro_requires *needed, repro_installed all, size_t chosen)
{
    const repro_device *found = &all.devices[chosen];
    repro_text lacking = {0};
    for (const char *const *name = needed->extensions; name && *name; name++)
        if (!repro_has(found->extensions, *name))
            repro_add_item(&lacking, ", ", *name);
    if (needed->opencl && repro_version_of(found->version) < repro_version_of(needed->opencl))
        repro_add_item(&lacking, ", ", repro_format("OpenCL %s (it has '%s')", needed->opencl, found->version));
    if (needed->opencl_c && repro_version_of(found->c_version) < repro_version_of(needed->opencl_c))
        repro_add_item(&lacking, ", ", repro_format("OpenCL C %s (it has '%s')", needed->opencl_c, found->c_version));
    if (found->work_group_size < needed->work_group_size)
        repro_add_item(&lacking, ", ",
                       repro_format("work-groups of %llu (it allows %llu)", (unsigned long long)needed->work_group_size,
                                    (unsigned long long)found->work_group_size));
    repro_add_lacking(&lacking, needed->abilities, found);
    if (!repro_has_companions(needed, all, chosen))
        repro_add_item(&lacking, ", ", repro_format("these devices installed beside it: %s", needed->devices_wording));
    repro_add_lacking(&lacking, needed->for_objects, found);
    return lacking.size ? repro_format("it needs %s", lacking.bytes) : NULL;
}

/* The first acceptable GPU, else the first acceptable device, else NULL. `reasons` gets one for each refusal. */
static const repro_device *repro_select(const repro_selector *wanted, const repro_requires *needed,
                                        repro_installed all, const char **reasons)
{
    const repro_device *chosen = NULL;
    long long matches = 0;
    for (size_t at = 0; at < all.count; at++) {
        const repro_device *found = &all.devices[at];
        reasons[at] = repro_why_not(wanted, found);
        /* Counted before `requires`, so that an unmet need never moves the index to another device. */
        if (!reasons[at] && wanted->has_index && matches++ != wanted->index)
            reasons[at] = repro_format("it is match %lld, and the index is %lld", matches - 1, wanted->index);
        if (!reasons[at])
            reasons[at] = repro_unmet(needed, all, at);
        if (!reasons[at] && (!chosen || (strcmp(chosen->type, "gpu") && !strcmp(found->type, "gpu"))))
            chosen = found;
    }
    return chosen;
}

/* The device as another process lists it, where a driver switch may have moved or renamed it. */
static const repro_device *repro_same_device(const repro_device *wanted, repro_installed all)
{
    const repro_device *best = NULL, *only = NULL;
    size_t of_driver = 0, bare = strcspn(wanted->name, ":");
    int best_likeness = 0;
    for (const repro_device *each = all.devices; each < all.devices + all.count; each++) {
        if (strcmp(each->platform, wanted->platform) || strcmp(each->library, wanted->library))
            continue;
        int likeness = strcspn(each->name, ":") == bare && !strncmp(each->name, wanted->name, bare);
        likeness += !strcmp(each->name, wanted->name);
        likeness += likeness == 2 && each->index == wanted->index;
        likeness += likeness == 3 && each->platform_index == wanted->platform_index;
        if (likeness > best_likeness)
            best = each, best_likeness = likeness;
        only = of_driver++ ? NULL : each;
    }
    return best ? best : only && !strcmp(only->type, "cpu") && !strcmp(wanted->type, "cpu") ? only : NULL;
}

static char *repro_device_text(const repro_device *found)
{
    const char *board = *found->board && strcmp(found->board, found->name) ? repro_format(" [%s]", found->board) : "";
    return repro_format("%s%s (%s, driver %s)", found->name, board, found->platform, found->driver);
}

/* A device's name in lower case, without its `:feature+` and `:feature-` suffixes. */
static char *repro_without_features(const char *name)
{
    char *bare = repro_lowered(name);
    for (char *colon; (colon = strrchr(bare, ':')) != NULL; *colon = 0) {
        const char *sign = colon + 1 + strspn(colon + 1, "abcdefghijklmnopqrstuvwxyz0123456789_");
        if (sign == colon + 1 || (strcmp(sign, "+") && strcmp(sign, "-")))
            break;
    }
    return bare;
}

/* The first that fits. A run's last choice fits every device. */
static const repro_choice *repro_choice_for(const repro_choice *choice, const char *device_name)
{
    const char *whole = repro_lowered(device_name), *bare = repro_without_features(device_name);
    for (; choice->device; choice++) {
        const char *const *feature = choice->features;
        while (feature && *feature && strstr(whole, *feature))
            feature++;
        if (choice->features ? !*feature && !strcmp(bare, choice->device) : !strcmp(whole, choice->device))
            break;
    }
    return choice;
}
