/* ---- Choosing a device by the spec's `device` and `requires` ---- */

enum { REPRO_NAME_ROOM = 1024, REPRO_MOST_DEVICES = 256 };

/* This holds no pointer, as it goes from a worker to the supervisor through a file. */
typedef struct {
    unsigned platform_index, index;
    char platform[REPRO_NAME_ROOM], platform_vendor[REPRO_NAME_ROOM], platform_version[REPRO_NAME_ROOM];
    char name[REPRO_NAME_ROOM], board[REPRO_NAME_ROOM], vendor[REPRO_NAME_ROOM], type[16];
    char version[REPRO_NAME_ROOM], c_version[REPRO_NAME_ROOM], driver[REPRO_NAME_ROOM], library[4096];
    char c_versions[REPRO_NAME_ROOM];       /* each OpenCL C that it lists, with commas between */
    char extensions[32768], abilities[512]; /* with a space on either side of each */
    uint64_t work_group_size, local_memory, allocation;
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

static int repro_letter_at(const char *at, const char *end)
{
    return at < end && repro_is_alphanumeric(repro_next_character(&at, end));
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
            uint32_t folded = repro_fold_case(repro_next_character(&at, end));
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

/* Returns whether `wanted` is a run of whole words or numbers in `text`, in any case. */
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

/* Returns why the selector does not accept the device, or NULL if it does. */
static char *repro_selector_mismatch(const repro_selector *wanted, const repro_device *candidate)
{
    repro_text reasons = {0};
    if (wanted->platform && !repro_has_words(candidate->platform, wanted->platform)
        && !repro_has_words(candidate->platform_vendor, wanted->platform))
        repro_add_item(&reasons, "; ", repro_format("its platform is not '%s'", wanted->platform));
    if (wanted->name && !repro_has_words(candidate->name, wanted->name)
            && !repro_has_words(candidate->board, wanted->name))
        repro_add_item(&reasons, "; ", repro_format("its name is not '%s'", wanted->name));
    if (wanted->driver && !repro_has_words(candidate->driver, wanted->driver))
        repro_add_item(&reasons, "; ", repro_format("its driver is not '%s'", wanted->driver));
    if (wanted->type && strcmp(wanted->type, "any") && strcmp(wanted->type, candidate->type))
        repro_add_item(&reasons, "; ", repro_format("its type is %s, not %s", candidate->type, wanted->type));
    return reasons.bytes;
}

/* Returns whether a list with a space on either side of each item has this one. */
static int repro_has_item(const char *spaced, const char *name)
{
    return strstr(spaced, repro_format(" %s ", name)) != NULL;
}

/* Returns the number in `OpenCL 3.0 CUDA` or `2.0` in a form that can be compared, and 0 where there is none. */
static uint64_t repro_version_of(const char *text)
{
    char *rest;
    uint64_t major = strtoull(text + strcspn(text, "0123456789"), &rest, 10);
    return major << 32 | (*rest == '.' && rest[1] >= '0' && rest[1] <= '9' ? strtoull(rest + 1, NULL, 10) : 0);
}

/* Gives a selector a device of its own, moving earlier selectors to other devices where that makes room. */
static int repro_assign_device(const repro_selector *wanted, repro_installed installed, const repro_selector **taken,
        char *tried)
{
    for (size_t at = 0; at < installed.count; at++)
        if (!tried[at] && !repro_selector_mismatch(wanted, &installed.devices[at])) {
            tried[at] = 1;
            if (!taken[at] || repro_assign_device(taken[at], installed, taken, tried))
                return taken[at] = wanted, 1;
        }
    return 0;
}

static int repro_has_companions(const repro_requires *needed, repro_installed installed, size_t chosen)
{
    const repro_selector *taken[REPRO_MOST_DEVICES] = {0};
    for (int at = 0; at < needed->device_count; at++) {
        char tried[REPRO_MOST_DEVICES] = {0};
        tried[chosen] = 1;
        if (!repro_assign_device(&needed->devices[at], installed, taken, tried))
            return 0;
    }
    return 1;
}

static int repro_lacks_out_of_order(const repro_run *run, const repro_device *candidate)
{
    return run->wants_out_of_order && !repro_has_item(candidate->abilities, "out_of_order");
}

static void repro_add_lacking(repro_text *lacking, const repro_ability *abilities, const repro_device *candidate)
{
    for (; abilities && abilities->name; abilities++)
        if (!repro_has_item(candidate->abilities, abilities->name))
            repro_add_item(lacking, ", ", abilities->wording);
}

static void repro_add_shortfall(repro_text *lacking, const char *what, const char *unit, unsigned long long needed,
                                unsigned long long allowed)
{
    if (allowed < needed)
        repro_add_item(lacking, ", ", repro_format("%s%llu%s (it allows %llu)", what, needed, unit, allowed));
}

/* Returns what `requires` asks for that the device or its machine lacks, or NULL. */
static char *repro_unmet(const repro_requires *needed, repro_installed installed, size_t chosen)
{
    const repro_device *candidate = &installed.devices[chosen];
    repro_text lacking = {0};
    for (const char *const *name = needed->extensions; name && *name; name++)
        if (!repro_has_item(candidate->extensions, *name))
            repro_add_item(&lacking, ", ", *name);
    if (needed->opencl && repro_version_of(candidate->version) < repro_version_of(needed->opencl))
        repro_add_item(&lacking, ", ", repro_format("OpenCL %s (it has '%s')", needed->opencl, candidate->version));
    int has_c_version = !needed->opencl_c || repro_version_of(candidate->c_version) >= repro_version_of(needed->opencl_c);
    /* OpenCL C 3.0 does not include 2.0, so a listed version stands for itself alone. */
    for (const char *listed = candidate->c_versions; !has_c_version && listed; listed = strchr(listed + 1, ','))
        has_c_version = repro_version_of(listed) == repro_version_of(needed->opencl_c);
    if (!has_c_version)
        repro_add_item(&lacking, ", ", repro_format("OpenCL C %s (it has '%s'%s%s)", needed->opencl_c, candidate->c_version,
                                                    *candidate->c_versions ? " and lists " : "", candidate->c_versions));
    repro_add_shortfall(&lacking, "work-groups of ", "", needed->work_group_size, candidate->work_group_size);
    repro_add_shortfall(&lacking, "local memory of ", " bytes", needed->local_memory, candidate->local_memory);
    repro_add_shortfall(&lacking, "allocations of ", " bytes", needed->allocation, candidate->allocation);
    repro_add_lacking(&lacking, needed->abilities, candidate);
    if (!repro_has_companions(needed, installed, chosen))
        repro_add_item(&lacking, ", ", repro_format("these devices installed beside it: %s", needed->devices_wording));
    repro_add_lacking(&lacking, needed->for_objects, candidate);
    return lacking.size ? repro_format("it needs %s", lacking.bytes) : NULL;
}

/* How much a device shares with that of a capture. Each level includes those before it. */
enum { REPRO_UNLIKE, REPRO_SAME_PLATFORM, REPRO_SAME_DEVICE, REPRO_SAME_DRIVER };

static int repro_likeness(const repro_selector *captured_on, const repro_device *candidate)
{
    return !repro_same(captured_on->platform, candidate->platform) ? REPRO_UNLIKE
        : !repro_same(captured_on->name, candidate->name)          ? REPRO_SAME_PLATFORM
        : !repro_same(captured_on->driver, candidate->driver)      ? REPRO_SAME_DEVICE
                                                                   : REPRO_SAME_DRIVER;
}

/* Returns the acceptable device that is most like that of a capture, then the first GPU, then the first; or NULL.
 * `reasons` gets one for each device that is not acceptable. */
static const repro_device *repro_select(const repro_selector *wanted, const repro_run *run,
                                        repro_installed installed, const char **reasons)
{
    const repro_device *chosen = NULL;
    long long matches = 0, namesakes = 0;
    int best_rank = -1;
    for (size_t at = 0; at < installed.count; at++) {
        const repro_device *candidate = &installed.devices[at];
        reasons[at] = repro_selector_mismatch(wanted, candidate);
        /* Counted before `requires`, so that an unmet need never moves the index to another device. */
        if (!reasons[at] && wanted->has_index && matches++ != wanted->index)
            reasons[at] = repro_format("it is match %lld, and the index is %lld", matches - 1, wanted->index);
        if (!reasons[at])
            reasons[at] = repro_unmet(&run->requires, installed, at);
        int likeness = repro_likeness(&run->captured_on, candidate);
        int is_in_place = likeness >= REPRO_SAME_DEVICE && namesakes++ == run->captured_on.index;
        int rank = 8 * likeness + 4 * is_in_place + 2 * !repro_lacks_out_of_order(run, candidate) + !strcmp(candidate->type, "gpu");
        if (!reasons[at] && rank > best_rank)
            chosen = candidate, best_rank = rank;
    }
    return chosen;
}

/* Returns the device as another process lists it, where a driver switch may have moved or renamed it. */
static const repro_device *repro_same_device(const repro_device *wanted, repro_installed installed)
{
    const repro_device *best = NULL, *only = NULL;
    size_t of_driver = 0, bare = strcspn(wanted->name, ":");
    int best_likeness = 0;
    for (const repro_device *candidate = installed.devices; candidate < installed.devices + installed.count; candidate++) {
        if (strcmp(candidate->platform, wanted->platform) || strcmp(candidate->library, wanted->library))
            continue;
        int likeness = strcspn(candidate->name, ":") == bare && !strncmp(candidate->name, wanted->name, bare);
        likeness += !strcmp(candidate->name, wanted->name);
        likeness += likeness == 2 && candidate->index == wanted->index;
        likeness += likeness == 3 && candidate->platform_index == wanted->platform_index;
        if (likeness > best_likeness)
            best = candidate, best_likeness = likeness;
        only = of_driver++ ? NULL : candidate;
    }
    return best ? best : only && !strcmp(only->type, "cpu") && !strcmp(wanted->type, "cpu") ? only : NULL;
}

static char *repro_device_text(const repro_device *candidate)
{
    const char *board = *candidate->board && strcmp(candidate->board, candidate->name)
            ? repro_format(" [%s]", candidate->board) : "";
    return repro_format("%s%s (%s, driver %s)", candidate->name, board, candidate->platform, candidate->driver);
}

/* Returns a device's name in lower case, without its `:feature+` and `:feature-` suffixes. */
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

/* Returns the first choice that fits the device. A run's last choice fits every device. */
static const repro_choice *repro_choice_for(const repro_choice *choice, const char *device_name, int likeness)
{
    const char *whole = repro_lowered(device_name), *bare = repro_without_features(device_name);
    for (;; choice++) {
        const char *const *feature = choice->features;
        if (choice->likeness > likeness)
            continue;
        if (!choice->device)
            break;
        while (feature && *feature && strstr(whole, *feature))
            feature++;
        if (choice->features ? !*feature && !strcmp(bare, choice->device) : !strcmp(whole, choice->device))
            break;
    }
    return choice;
}
