/* ---- Watches the journals that the layer writes, and keeps them safe from a frozen machine ---- */

enum { MOST_JOURNALS = 4096 };

/* All of a journal up to this header's end had reached the disk at that time. */
typedef struct {
    struct header header;
    double at;
} checkpoint;

typedef struct {
    const char *name, *path;
    char *bytes; /* mapped */
    size_t size;
    word scanned, end_at_last_look;
    repro_text sources; /* the positions of the calls that made programs from source */
    checkpoint saved;
    const char *stack_path;
    repro_stack *stack;  /* mapped */
    repro_stacks stacks; /* the latest that were taken */
    int has_given_stacks;
} watched_journal;

static watched_journal journals[MOST_JOURNALS];
static size_t journal_count;
static int is_full;

#define EACH_JOURNAL(name) (watched_journal *name = journals; name < journals + journal_count; name++)

static const struct header *header_of(const watched_journal *watched)
{
    return (const struct header *)watched->bytes;
}

/* Maps as much as the file has now, and returns whether it has a header. */
static int map_whole(watched_journal *watched)
{
    size_t size = (size_t)repro_file_size(watched->path);
    char *bytes = size >= sizeof(struct header) && size > watched->size ? repro_map_file(watched->path, size) : NULL;
    if (bytes && watched->bytes)
        repro_unmap_file(watched->bytes, watched->size);
    if (bytes)
        watched->bytes = bytes, watched->size = size;
    return watched->bytes != NULL;
}

static void watch_if_new(const char *name)
{
    const char *suffix = strrchr(name, '.');
    if (!repro_same(suffix, ".journal") || journal_count == MOST_JOURNALS)
        return;
    for EACH_JOURNAL(watched)
        if (repro_same(watched->name, name))
            return;
    watched_journal found = {repro_format("%s", name), in_work_folder("journals/%s", name), .scanned = sizeof(struct header)};
    if (map_whole(&found))
        journals[journal_count++] = found;
}

/* Returns how far the journal goes, and maps it that far. */
static word end_of(watched_journal *watched)
{
    word end = __atomic_load_n(&header_of(watched)->end, __ATOMIC_ACQUIRE);
    if (end > watched->size)
        map_whole(watched);
    return end < watched->size ? end : watched->size;
}

/* Returns a copy of a blob, which is empty if none was kept. */
static repro_text blob_at(const watched_journal *watched, word position)
{
    repro_text blob = {0};
    const word *head = (const word *)(watched->bytes + position);
    int is_kept = position > NOT_KEPT && position < watched->size - 16 && head[1] <= watched->size - 16 - position;
    repro_add_bytes(&blob, head + 2, is_kept ? head[1] : 0);
    return blob;
}

static void add_source(repro_text *source, const watched_journal *watched, word program)
{
    for (size_t at = watched->sources.size / sizeof(word); at--;) {
        const struct record *creation = (const struct record *)(watched->bytes + ((word *)watched->sources.bytes)[at]);
        if (creation->result != program)
            continue;
        repro_text strings = blob_at(watched, creation->arguments[SOURCE_STRINGS]);
        for (size_t string = 0; string < strings.size / sizeof(word); string++) {
            repro_text text = blob_at(watched, ((word *)strings.bytes)[string]);
            repro_add(source, "%s", text.bytes);
            free(text.bytes);
        }
        repro_add(source, "\n");
        return;
    }
}

static void follow_build(const watched_journal *watched, const struct record *build, int has_header_programs)
{
    repro_text source = {0}, header_programs = blob_at(watched, has_header_programs ? build->arguments[HEADER_PROGRAMS] : 0);
    repro_extend(&source, 0);
    add_source(&source, watched, build->arguments[0]);
    for (size_t at = 0; at < header_programs.size / sizeof(word); at++)
        add_source(&source, watched, ((word *)header_programs.bytes)[at]);
    save_headers_of_build(source.bytes, blob_at(watched, build->arguments[BUILD_OPTIONS]).bytes, blob_at(watched, build->payload).bytes);
    free(source.bytes);
}

/* Looks for builds among the new records, so that their headers are saved before the application can remove them. */
static void scan(watched_journal *watched, word end)
{
    while (watched->scanned + sizeof(struct record) <= end) {
        const struct record *record = (const struct record *)(watched->bytes + watched->scanned);
        word number = record->head & 0xFFFF, size = 8 * (record->head >> 32);
        if (!size || size > end - watched->scanned)
            return;
        if (number == CREATES_FROM_SOURCE)
            repro_add_bytes(&watched->sources, &watched->scanned, sizeof(word));
        if (number == BUILDS_PROGRAM || number == COMPILES_PROGRAM)
            follow_build(watched, record, number == COMPILES_PROGRAM);
        watched->scanned += size;
    }
}

/* Returns since when the longest call of a process has been under way, or infinity. */
static double waiting_since(const watched_journal *watched)
{
    double since = INFINITY;
    for (int at = 0; at < WATCHED_THREADS; at++)
        if (header_of(watched)->waiting[at].since_ms)
            since = fmin(since, (double)header_of(watched)->waiting[at].since_ms / 1000);
    return since;
}

static void make_checkpoint(watched_journal *watched)
{
    checkpoint now = {*header_of(watched), seconds_since_1970()};
    if (now.header.end < sizeof now.header || now.header.end > end_of(watched))
        return;
    flush_mapping(watched->path, watched->bytes, watched->saved.header.end, now.header.end);
    char *path = repro_format("%s" CHECKPOINT_SUFFIX, watched->path);
    write_through(path, &now, sizeof now);
    watched->saved = now;
    free(path);
}

/* A checkpoint is made each second, and at once when a call keeps the application waiting, since a freeze begins so. */
static int is_checkpoint_due(const watched_journal *watched, word end, int is_running)
{
    int is_waiting = is_running && waiting_since(watched) < INFINITY;
    int has_changed = memcmp(header_of(watched), &watched->saved.header, sizeof(struct header)) != 0;
    if (is_waiting && end == watched->end_at_last_look && end != watched->saved.header.end)
        return 1;
    return (has_changed || is_waiting) && seconds_since_1970() >= watched->saved.at + 1;
}

/* Returns the bytes that the journals may have in all, beside the other members of the recording. */
static double journal_room(void)
{
    return (double)options.max_bytes * 0.999 - (double)headers.bytes - OTHER_MEMBERS_BYTES;
}

static void find_journals(void)
{
    static char *folder;
    for_each_entry(folder ? folder : (folder = in_work_folder("journals")), watch_if_new);
}

/* Takes in what the application has written since the last look. `leader` is NULL once it has ended. */
static void look_at_journals(const repro_child *leader)
{
    double total = 0;
    int was_full = is_full;
    find_journals();
    for EACH_JOURNAL(watched) {
        word end = end_of(watched);
        scan(watched, end);
        total += (double)end + MEMBER_BYTES;
        is_full |= header_of(watched)->trouble != 0;
        int is_running = leader && waiting_since(watched) < INFINITY && is_running_for_us(*leader, header_of(watched)->process);
        if (!leader || is_checkpoint_due(watched, end, is_running))
            make_checkpoint(watched);
        watched->end_at_last_look = end;
    }
    is_full |= total > journal_room() || journal_count == MOST_JOURNALS;
    if (is_full && !was_full) {
        write_through(in_work_folder("journals/" FULL_NOTE), "", 0); /* the layer looks for it before it takes more room */
        if (leader)
            repro_say(stderr, "\nThe recording has reached its size limit, or the disk is full.\nThe program goes on unrecorded.\n");
    }
}

static void stop_watching_journals(void)
{
    for EACH_JOURNAL(watched) {
        repro_unmap_file(watched->bytes, watched->size);
        if (watched->stack)
            repro_unmap_file(watched->stack, sizeof *watched->stack);
    }
    journal_count = 0;
}
