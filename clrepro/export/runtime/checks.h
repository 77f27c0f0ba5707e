/* ---- The worker's own work between calls: filling memory, comparing it and recording it ---- */

/* Returns memory that is aligned as in clrepro's own worker, and followed by a zero byte. */
static char *repro_allocate(uint64_t size)
{
    uintptr_t alignment = size < 4096 ? 128 : 4096;
    char *block = repro_resize(NULL, size + alignment + 1);
    memset(block, 0, alignment); /* so that all of it is resident, as repro_own_bytes takes it to be */
    memset(block + size, 0, alignment + 1);
    return block + -(uintptr_t)block % alignment;
}

void *repro_memory(repro_data data)
{
    repro_begin_host_operation();
    char *block = repro_allocate(data.count * repro_type_named(data.type).size);
    repro_generate(block, &data, 0, data.count);
    return block;
}

void *repro_program_file(const char *path, size_t *size)
{
    repro_begin_host_operation();
    repro_text content = repro_read_file(path, SIZE_MAX);
    uint64_t room = content.size, exported_size = repro_exported_file(path) ? repro_exported_file(path)->size : 0;
    room = room > exported_size ? room : exported_size; /* a buffer with the same contents shares this memory */
    char *block = memset(repro_allocate(room), 0, room);
    memcpy(block, content.bytes, *size = content.size);
    repro_free(content.bytes);
    return block;
}

void *repro_poisoned_memory(uint64_t size)
{
    repro_begin_host_operation();
    return memset(repro_allocate(size), REPRO_POISON, size);
}

/* Begins an operation on host memory, and ends the run if its address is NULL. */
static void repro_begin_access(const void *memory)
{
    if (!repro_self.is_checking_deferred) /* a deferred check has its location already */
        repro_begin_host_operation();
    if (!memory && repro_worker.has_accepted_error)
        repro_give_up("%s", REPRO_NULL_AFTER_ACCEPTED_ERROR("an address"));
    if (!memory)
        repro_wrong_answer("the memory", REPRO_EQUALS, "an address", "NULL");
}

void repro_store(void *memory, repro_data data)
{
    repro_begin_access(memory);
    repro_generate(memory, &data, 0, data.count);
}

void repro_poison(void *memory, uint64_t size)
{
    repro_begin_access(memory);
    memset(memory, REPRO_POISON, size);
}

static char *repro_row(repro_rows rows, size_t number)
{
    return (char *)rows.start + number / rows.count * rows.slice_pitch + number % rows.count * rows.row_pitch;
}

void repro_copy_to_rows(repro_rows rows, const void *packed)
{
    repro_begin_access(rows.start);
    for (size_t at = 0; at < rows.count * rows.slices; at++)
        memcpy(repro_row(rows, at), (const char *)packed + at * rows.width, rows.width);
}

void repro_copy_from_rows(repro_rows rows, void *packed)
{
    repro_begin_access(rows.start);
    for (size_t at = 0; at < rows.count * rows.slices; at++)
        memcpy((char *)packed + at * rows.width, repro_row(rows, at), rows.width);
}

/* Each recording is a file in the scratch folder, with one round after another. */
typedef struct repro_recording {
    struct repro_recording *next;
    const char *variant, *key, *path;
    uint64_t used;
} repro_recording;

static repro_recording *volatile repro_recordings;

static repro_recording *repro_recording_of(const char *variant, const char *key)
{
    for (repro_recording *recording = repro_recordings; recording; recording = recording->next)
        if ((recording->variant == variant || repro_same(recording->variant, variant)) && repro_same(recording->key, key))
            return recording;
    uint64_t hash = 0;
    for (const char *at = repro_format("%s\n%s", variant, key); *at; at++)
        hash = repro_splitmix64(hash, (unsigned char)*at);
    const char *path = repro_format("%s/values-%d/%llx", repro_scratch, repro_run_number(variant),
            (unsigned long long)hash);
    repro_recording *added = repro_duplicate(&(repro_recording){NULL, variant, key, path, 0}, sizeof *added);
    repro_lock(&repro_worker.lock);
    added->next = repro_recordings;
    repro_recordings = added;
    repro_unlock(&repro_worker.lock);
    return added;
}

void repro_save_values(const void *memory, uint64_t size, const char *key)
{
    repro_begin_access(memory);
    repro_write_file(repro_recording_of(repro_worker.run->variant, key)->path, "ab", memory, size);
}

repro_data repro_saved_values(const char *type, uint64_t count, const char *variant, const char *key)
{
    repro_recording *recording = repro_recording_of(variant, key);
    uint64_t offset = recording->used;
    recording->used += count * repro_type_named(type).size;
    if (repro_file_size(recording->path) < recording->used)
        repro_give_up("%s", REPRO_REFERENCE_READ_LESS_OFTEN);
    return repro_file(type, count, recording->path, offset);
}

static void repro_refuse_leftovers(void)
{
    for (const repro_recording *recording = repro_recordings; recording; recording = recording->next)
        if (recording->used && repro_file_size(recording->path) > recording->used)
            repro_give_up("%s", REPRO_REFERENCE_READ_MORE_OFTEN);
}

/* Returns the data with a copy of its values, as a compound literal dies with its block. */
static repro_data repro_owned_data(repro_data data)
{
    size_t size = repro_type_named(data.type).size * (data.source == REPRO_VALUES ? data.count : 1);
    if (data.source == REPRO_VALUES || data.source == REPRO_FILL)
        data.content = repro_duplicate(data.content, size);
    return data;
}

void repro_known_bad_values(int signature, repro_data got)
{
    repro_known_bad added = {repro_self.known_bad, signature, got};
    repro_self.known_bad = repro_duplicate(&added, sizeof added);
}

void repro_expect(const void *memory, repro_data expected, repro_tolerance bounds)
{
    repro_mismatch mismatch, ignored;
    repro_begin_access(memory);
    int agrees = repro_compare(memory, &expected, &bounds, &mismatch);
    if (!agrees && !repro_self.is_checking_deferred)
        repro_claim_report();
    if (!agrees)
        repro_shared->report.mismatch = mismatch;
    for (repro_known_bad *bad; (bad = repro_self.known_bad) != NULL; repro_free(bad)) {
        if (!agrees && bad->signature < REPRO_MOST_SIGNATURES)
            repro_shared->report.got_matches[bad->signature] = (char)repro_compare(memory, &bad->got, &bounds, &ignored);
        repro_self.known_bad = bad->next;
    }
    if (agrees)
        return;
    if (!repro_self.is_checking_deferred)
        repro_end_task(REPRO_ENDING_MISMATCH);
    repro_shared->earlier = repro_shared->report;
    repro_shared->earlier_location = repro_self.actor->location;
    repro_shared->earlier.ending = REPRO_ENDING_MISMATCH;
    repro_shared->earlier.is_made = 1;
    memset(repro_shared->report.got_matches, 0, sizeof repro_shared->report.got_matches);
}

static repro_deferred *repro_defer(const void *memory, int is_check)
{
    repro_deferred *deferred = repro_zeroed(sizeof *deferred);
    repro_begin_access(memory);
    deferred->location = repro_save_location();
    repro_lock(&repro_worker.lock);
    size_t index = 2 * (size_t)repro_self.actor->location.position + (size_t)is_check, room = repro_worker.deferred_room;
    if (index >= room) {
        repro_worker.deferred_room = 2 * index + 2;
        repro_worker.deferred = repro_resize(repro_worker.deferred, repro_worker.deferred_room * sizeof *repro_worker.deferred);
        memset(repro_worker.deferred + room, 0, (repro_worker.deferred_room - room) * sizeof *repro_worker.deferred);
    }
    repro_deferred_rounds *rounds = &repro_worker.deferred[index];
    *(rounds->count++ ? &rounds->last->next : &rounds->first) = deferred;
    rounds->last = deferred;
    deferred->turn = repro_worker.turns++;
    deferred->memory = memory;
    repro_unlock(&repro_worker.lock);
    return deferred;
}

void repro_expect_at_end(const void *memory, repro_data expected, repro_tolerance bounds)
{
    repro_deferred *deferred = repro_defer(memory, 1);
    deferred->expected = repro_owned_data(expected);
    deferred->bounds = bounds;
    if (bounds.each.count)
        deferred->bounds.each = repro_owned_data(bounds.each);
    deferred->known_bad = repro_self.known_bad;
    repro_self.known_bad = NULL;
    for (repro_known_bad *bad = deferred->known_bad; bad; bad = bad->next)
        bad->got = repro_owned_data(bad->got);
}

void repro_save_values_at_end(const void *memory, uint64_t size, const char *key)
{
    repro_deferred *deferred = repro_defer(memory, 0);
    deferred->expected.count = size;
    deferred->key = key;
}

/* Moves one entry's rounds, except the latest `lag`, to an array of those that are due. */
static void repro_take_due(repro_text *due, size_t index, size_t lag)
{
    for (; index < repro_worker.deferred_room && repro_worker.deferred[index].count > lag; repro_worker.deferred[index].count--) {
        repro_deferred *first = repro_worker.deferred[index].first;
        repro_add_bytes(due, first, sizeof *first);
        repro_worker.deferred[index].first = first->next;
        repro_free(first);
    }
}

static int repro_compare_turns(const void *one, const void *other)
{
    const repro_deferred *a = one, *b = other;
    return (a->turn > b->turn) - (a->turn < b->turn);
}

/* Makes an array of deferred checks in their turn, each at its own location, until one fails. */
static void repro_make_checks(repro_text due)
{
    repro_deferred *checks = (repro_deferred *)due.bytes;
    size_t count = due.size / sizeof *checks;
    if (!count)
        return;
    repro_begin_own_work();
    repro_saved_location *here = repro_save_location();
    int was_host_work = repro_self.actor->is_host_work;
    qsort(checks, count, sizeof *checks, repro_compare_turns);
    repro_self.is_checking_deferred = repro_self.actor->is_host_work = 1;
    for (const repro_deferred *deferred = checks; deferred < checks + count && !repro_shared->earlier.is_made; deferred++) {
        repro_restore_location(deferred->location);
        repro_self.known_bad = deferred->known_bad;
        if (deferred->key)
            repro_save_values(deferred->memory, deferred->expected.count, deferred->key);
        else
            repro_expect(deferred->memory, deferred->expected, deferred->bounds);
    }
    repro_self.is_checking_deferred = 0;
    repro_restore_location(here);
    repro_self.actor->is_host_work = was_host_work;
    repro_free(here);
    repro_free(checks);
}

/* Makes the deferred checks whose reads the call at this position has waited for. */
static void repro_check_due(int position)
{
    const repro_due_check *table = repro_worker.choice->due_checks;
    int count = repro_worker.choice->due_check_count;
    repro_text due = {0};
    for (int at = repro_first_from(position, table, count, sizeof *table); at < count && table[at].position == position; at++)
        for (size_t is_check = 0; is_check < 2; is_check++)
            repro_take_due(&due, 2 * (size_t)table[at].check + is_check, (size_t)table[at].lag);
    repro_make_checks(due);
}

/* Makes the deferred checks that are left after the last step. */
static void repro_check_deferred(void)
{
    repro_text due = {0};
    for (size_t index = 0; index < repro_worker.deferred_room; index++)
        repro_take_due(&due, index, 0);
    repro_make_checks(due);
}

void repro_expect_text(const char *subject, const void *memory, size_t room, repro_relation how, const char *text)
{
    repro_begin_access(memory);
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
    repro_begin_host_operation();
    if (!REPRO_HOLDS(actual, how, expected))
        repro_wrong_answer(subject, how, repro_format("%lld", (long long)expected),
                repro_format("%lld", (long long)actual));
}

void repro_expect_unsigned(const char *subject, uint64_t actual, repro_relation how, uint64_t expected)
{
    repro_begin_host_operation();
    if (!REPRO_HOLDS(actual, how, expected))
        repro_wrong_answer(subject, how, repro_format("%llu", (unsigned long long)expected),
                           repro_format("%llu", (unsigned long long)actual));
}
