/* ---- The worker's own work between calls: filling memory, comparing it and recording it ---- */

/* Aligned as in clrepro's own worker, and followed by a zero byte. */
static char *repro_allocate(uint64_t size)
{
    uintptr_t alignment = size < 4096 ? 128 : 4096;
    char *block = repro_resize(NULL, size + alignment + 1);
    block += -(uintptr_t)block % alignment;
    block[size] = 0;
    return block;
}

void *repro_memory(repro_data data)
{
    repro_note_host_work();
    char *block = repro_allocate(data.count * repro_type_named(data.type).size);
    repro_store(block, data);
    return block;
}

void *repro_poisoned_memory(uint64_t size)
{
    repro_note_host_work();
    return memset(repro_allocate(size), 0xCD, size);
}

static void repro_need_address(const void *memory)
{
    if (!repro_shared->is_exiting)
        repro_note_host_work();
    if (!memory && repro_work.has_accepted_error)
        repro_give_up("an address is NULL after an error that the spec accepts");
    if (!memory)
        repro_wrong_answer("the memory", REPRO_EQUALS, "an address", "NULL");
}

void repro_store(void *memory, repro_data data)
{
    repro_need_address(memory);
    repro_generate(memory, &data, 0, data.count);
}

void repro_poison(void *memory, uint64_t size)
{
    repro_need_address(memory);
    memset(memory, 0xCD, size);
}

static char *repro_row(repro_rows rows, size_t number)
{
    return (char *)rows.start + number / rows.count * rows.slice_pitch + number % rows.count * rows.row_pitch;
}

void repro_copy_to_rows(repro_rows rows, const void *packed)
{
    repro_need_address(rows.start);
    for (size_t at = 0; at < rows.count * rows.slices; at++)
        memcpy(repro_row(rows, at), (const char *)packed + at * rows.width, rows.width);
}

void repro_copy_from_rows(repro_rows rows, void *packed)
{
    repro_need_address(rows.start);
    for (size_t at = 0; at < rows.count * rows.slices; at++)
        memcpy((char *)packed + at * rows.width, repro_row(rows, at), rows.width);
}

/* Each recording is a file in the scratch folder, with one round after another. */
typedef struct repro_recording {
    struct repro_recording *next;
    const char *variant, *key, *path;
    uint64_t used;
} repro_recording;

static repro_recording *repro_recordings;

static repro_recording *repro_recording_of(const char *variant, const char *key)
{
    for (repro_recording *each = repro_recordings; each; each = each->next)
        if (repro_same(each->variant, variant) && repro_same(each->key, key))
            return each;
    uint64_t hash = 0;
    for (const char *at = repro_format("%s\n%s", variant, key); *at; at++)
        hash = repro_splitmix64(hash, (unsigned char)*at);
    const char *path = repro_format("%s/values-%d/%llx", repro_scratch, repro_run_number(variant), (unsigned long long)hash);
    repro_recording added = {repro_recordings, variant, key, path, 0};
    return repro_recordings = memcpy(repro_zeroed(sizeof added), &added, sizeof added);
}

void repro_record(const void *memory, uint64_t size, const char *key)
{
    repro_need_address(memory);
    repro_write_file(repro_recording_of(repro_work.run->variant, key)->path, "ab", memory, size);
}

static int repro_reaches(const char *path, uint64_t size)
{
    FILE *file = repro_open(path, "rb");
    int reaches = !size || (file && !repro_seek(file, size - 1) && fgetc(file) != EOF);
    if (file)
        fclose(file);
    return reaches;
}

repro_data repro_recorded(const char *type, uint64_t count, const char *variant, const char *key)
{
    repro_recording *recording = repro_recording_of(variant, key);
    uint64_t offset = recording->used;
    recording->used += count * repro_type_named(type).size;
    if (!repro_reaches(recording->path, recording->used))
        repro_give_up("the variant that gives the expected values made this read less often");
    return repro_file(type, count, recording->path, offset);
}

static void repro_refuse_leftovers(void)
{
    for (const repro_recording *each = repro_recordings; each; each = each->next)
        if (each->used && repro_reaches(each->path, each->used + 1))
            repro_give_up("the variant that gives the expected values made this read more often");
}

/* A list's values are a compound literal, which dies with its block. */
static repro_data repro_lasting(repro_data data)
{
    size_t size = repro_type_named(data.type).size * (data.source == REPRO_VALUES ? data.count : 1);
    if (data.source == REPRO_VALUES || data.source == REPRO_FILL)
        data.content = memcpy(repro_resize(NULL, size), data.content, size);
    return data;
}

void repro_suspect(int signature, repro_data got)
{
    repro_suspicion added = {repro_work.suspects, signature, got};
    repro_work.suspects = memcpy(repro_resize(NULL, sizeof added), &added, sizeof added);
}

void repro_expect(const void *memory, repro_data expected, repro_tolerance bounds)
{
    repro_mismatch ignored;
    repro_need_address(memory);
    int agrees = repro_compare(memory, &expected, &bounds, &repro_shared->mismatch);
    for (repro_suspicion *each; (each = repro_work.suspects) != NULL; free(each)) {
        if (!agrees && each->signature < REPRO_MOST_SIGNATURES)
            repro_shared->got_matches[each->signature] = (char)repro_compare(memory, &each->got, &bounds, &ignored);
        repro_work.suspects = each->next;
    }
    if (!agrees)
        repro_fail("wrong-result");
}

static repro_deferred *repro_defer(const void *memory)
{
    repro_deferred *later = *repro_work.last_deferred = repro_zeroed(sizeof *later);
    repro_work.last_deferred = &later->next;
    repro_need_address(memory);
    later->memory = memory;
    later->place_size = offsetof(repro_place_in_run, names) + repro_work.names_size;
    later->place = memcpy(repro_resize(NULL, later->place_size), &repro_shared->at, later->place_size);
    return later;
}

void repro_expect_at_end(const void *memory, repro_data expected, repro_tolerance bounds)
{
    repro_deferred *later = repro_defer(memory);
    later->expected = repro_lasting(expected);
    later->bounds = bounds;
    later->suspects = repro_work.suspects;
    repro_work.suspects = NULL;
    for (repro_suspicion *each = later->suspects; each; each = each->next)
        each->got = repro_lasting(each->got);
}

void repro_record_at_end(const void *memory, uint64_t size, const char *key)
{
    repro_deferred *later = repro_defer(memory);
    later->expected.count = size;
    later->key = key;
}

static void repro_settle_deferred(void)
{
    for (const repro_deferred *later = repro_work.deferred; later; later = later->next) {
        memcpy(&repro_shared->at, later->place, later->place_size);
        repro_work.suspects = later->suspects;
        if (later->key)
            repro_record(later->memory, later->expected.count, later->key);
        else
            repro_expect(later->memory, later->expected, later->bounds);
    }
}

void repro_expect_text(const char *subject, const void *memory, size_t room, repro_relation how, const char *text)
{
    repro_need_address(memory);
    const char *end = memchr(memory, 0, room);
    size_t size = end ? (size_t)(end - (const char *)memory) : room;
    if (!repro_find(memory, size, text, strlen(text)) || (how == REPRO_EQUALS && size != strlen(text)))
        repro_wrong_answer(subject, how, text, repro_format("%.*s", (int)size, (const char *)memory));
}

#define REPRO_HOLDS(actual, how, expected)    \
    (how == REPRO_EQUALS     ? actual == expected \
     : how == REPRO_AT_LEAST ? actual >= expected \
     : how == REPRO_AT_MOST  ? actual <= expected \
                             : (actual & expected) == expected)

void repro_expect_signed(const char *subject, int64_t actual, repro_relation how, int64_t expected)
{
    repro_note_host_work();
    if (!REPRO_HOLDS(actual, how, expected))
        repro_wrong_answer(subject, how, repro_format("%lld", (long long)expected), repro_format("%lld", (long long)actual));
}

void repro_expect_unsigned(const char *subject, uint64_t actual, repro_relation how, uint64_t expected)
{
    repro_note_host_work();
    if (!REPRO_HOLDS(actual, how, expected))
        repro_wrong_answer(subject, how, repro_format("%llu", (unsigned long long)expected),
                           repro_format("%llu", (unsigned long long)actual));
}
