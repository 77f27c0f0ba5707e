/* ---- The worker makes the calls and notes where it is. It judges nothing. ---- */

/* The wrong values that a signature under `observed` names. */
typedef struct repro_known_bad {
    struct repro_known_bad *next;
    int signature;
    repro_data got;
} repro_known_bad;

/* The used start of a repro_location. */
typedef struct {
    size_t size;
    char location[1];
} repro_saved_location;

/* A check or a recording that waits for its read, with the location that it came from. */
typedef struct repro_deferred {
    struct repro_deferred *next;
    uint64_t turn; /* among all that were deferred */
    const void *memory;
    repro_data expected;
    repro_tolerance bounds;
    repro_known_bad *known_bad;
    const char *key; /* of a recording, whose size is expected.count */
    repro_saved_location *location;
} repro_deferred;

/* The rounds of one check, or of one recording, that are not due yet. */
typedef struct {
    repro_deferred *first, *last;
    size_t count;
} repro_deferred_rounds;

static void repro_check_due(int position);
static double repro_own_clock(void);

static struct {
    const repro_run *run;
    const repro_choice *choice; /* NULL for a task of this program's own */
    volatile int64_t lock;      /* for the lists below, and those of recordings */
    int has_accepted_error;
    const char **unfilled; /* the handles that the driver was free to leave NULL, and did */
    size_t unfilled_count;
    const char *missing[REPRO_FUNCTION_COUNT + 1]; /* the functions that this driver need not have, and lacks */
    repro_deferred_rounds *deferred; /* two for each operation: its recordings and its checks */
    size_t deferred_room;
    uint64_t turns;
} repro_worker;

void repro_timeout(double seconds)
{
    repro_self.next_timeout = repro_shared->forced_timeout ? repro_shared->forced_timeout : seconds;
}

void repro_next_operation(int number)
{
    repro_self.next_position = number;
}

void repro_step(int first_operation, const char *const *names)
{
    repro_self.next_step = names;
    repro_next_operation(first_operation);
    repro_timeout(repro_worker.run->timeout);
}

/* Notes the next operation's number, and its step if it is the first of one. */
static void repro_begin_operation(void)
{
    repro_location *location = &repro_self.actor->location;
    char *to = location->names;
    if (!repro_self.next_step && location->position == REPRO_PREPARING)
        return;
    location->position = repro_self.next_position++;
    if (!repro_self.next_step)
        return;
    for (const char *const *name = repro_self.next_step; *name; name++) {
        size_t size = strlen(*name) + 1;
        to = (char *)memcpy(to, *name, size) + size;
    }
    *to++ = 0;
    repro_self.names_size = (size_t)(to - location->names);
    repro_self.next_step = NULL;
    location->call[0] = 0;
    repro_self.actor->timeout = repro_self.next_timeout;
}

static repro_saved_location *repro_save_location(void)
{
    size_t size = offsetof(repro_location, names) + repro_self.names_size;
    repro_saved_location *saved = repro_zeroed(sizeof *saved + size);
    memcpy(saved->location, &repro_self.actor->location, saved->size = size);
    return saved;
}

static void repro_restore_location(const repro_saved_location *saved)
{
    memcpy(&repro_self.actor->location, saved->location, saved->size);
}

/* These two bracket this program's own work, which is taken out of a step's time. */
static void repro_begin_own_work(void)
{
    if (repro_self.timers && !repro_self.own_since)
        repro_self.own_since = repro_own_clock();
}

static void repro_end_own_work(void)
{
    if (repro_self.own_since)
        repro_self.own_seconds += repro_own_clock() - repro_self.own_since;
    repro_self.own_since = 0;
}

static void repro_begin_host_operation(void)
{
    repro_begin_own_work();
    repro_begin_operation();
    repro_self.actor->is_host_work = 1;
    repro_end_wait();
}

void repro_note_round(int depth, uint64_t round)
{
    repro_self.actor->location.rounds[depth - 1] = round;
}

void repro_stop(void)
{
    repro_end_task(REPRO_ENDING_STOPPED);
}

void repro_accept(const cl_int *codes, size_t count)
{
    repro_self.accepted_count = count < REPRO_MOST_CODES ? count : REPRO_MOST_CODES;
    memcpy(repro_self.accepted, codes, repro_self.accepted_count * sizeof *codes);
}

void repro_building(const cl_program *program)
{
    repro_self.building = program;
}

void repro_build_logs_of(const cl_device_id *devices, size_t count)
{
    repro_self.log_devices = devices;
    repro_self.log_device_count = count;
}

/* Returns the index of a table's first entry from a position on. Each entry starts with its position. */
static int repro_first_from(int position, const void *table, int count, size_t entry_size)
{
    int low = 0;
    while (low < count) {
        int middle = low + (count - low) / 2;
        if (*(const int *)((const char *)table + (size_t)middle * entry_size) < position)
            low = middle + 1;
        else
            count = middle;
    }
    return low;
}

static const char **repro_find_unfilled(const char *name)
{
    for (size_t at = 0; at < repro_worker.unfilled_count; at++)
        if (repro_same(repro_worker.unfilled[at], name))
            return &repro_worker.unfilled[at];
    return NULL;
}

void repro_may_stay_null(uint64_t promised, const repro_named_handle *handles)
{
    int has_kept_promise = 1;
    repro_lock(&repro_worker.lock);
    for (uint64_t at = 0; handles[at].name; at++) {
        const char **known = repro_find_unfilled(handles[at].name);
        if (known)
            *known = repro_worker.unfilled[--repro_worker.unfilled_count];
        has_kept_promise &= at >= promised || handles[at].value;
        if (!handles[at].value && (repro_self.has_call_failed || has_kept_promise)) {
            repro_worker.unfilled = repro_resize(repro_worker.unfilled, (repro_worker.unfilled_count + 1) * sizeof(char *));
            repro_worker.unfilled[repro_worker.unfilled_count++] = handles[at].name;
        }
    }
    repro_unlock(&repro_worker.lock);
}

static void repro_note_unfilled_use(int position)
{
    const repro_handle_use *uses = repro_worker.choice->handle_uses;
    int count = repro_worker.choice->handle_use_count;
    repro_lock(&repro_worker.lock);
    for (int at = repro_first_from(position, uses, count, sizeof *uses); at < count && uses[at].position == position; at++)
        if (!repro_shared->report.unfilled_use && repro_find_unfilled(uses[at].name))
            repro_shared->report.unfilled_use = at + 1;
    repro_unlock(&repro_worker.lock);
}

void repro_calling(const char *call, int line)
{
    repro_location *location = &repro_self.actor->location;
    size_t length = strcspn(call, "(") % sizeof location->call;
    repro_begin_operation();
    location->nth = !location->call[length] && !memcmp(location->call, call, length) ? location->nth + 1 : 0;
    memcpy(location->call, call, length);
    location->call[length] = 0;
    location->line = line;
    repro_self.actor->is_host_work = 0;
    if (repro_listed(repro_worker.missing, location->call))
        repro_give_up("%s", REPRO_FUNCTION_MISSING(location->call));
    if (repro_shared->launches < 2 && repro_listed(REPRO_LAUNCHES, location->call))
        repro_shared->launches++;
    if (repro_worker.unfilled_count)
        repro_note_unfilled_use(location->position);
    status = CL_SUCCESS;
    repro_end_own_work();
    repro_begin_wait();
}

static void repro_save_build_log(cl_program program, const cl_device_id *devices, size_t count)
{
    repro_self.actor->timeout = REPRO_BUILD_LOG_SECONDS;
    repro_begin_wait();
    for (size_t at = 0, size = 0; program && at < count; at++) {
        if (clGetProgramBuildInfo(program, devices[at], CL_PROGRAM_BUILD_LOG, 0, NULL, &size) || !size)
            continue;
        char *log = repro_zeroed(size + 1);
        if (!clGetProgramBuildInfo(program, devices[at], CL_PROGRAM_BUILD_LOG, size, log, NULL))
            repro_write_file(repro_in_scratch("answer"), "ab", repro_format("\n%s", log) + !at, strlen(log) + !!at);
    }
}

int repro_returned(cl_int code)
{
    const cl_program *building = repro_self.building;
    size_t count = repro_self.accepted_count, log_count = repro_self.log_device_count, at = 0;
    repro_end_wait();
    repro_self.building = NULL;
    repro_self.accepted_count = repro_self.log_device_count = 0;
    while (at < count && repro_self.accepted[at] != code)
        at++;
    if (count ? at < count : code == CL_SUCCESS) {
        if ((repro_self.has_call_failed = code != CL_SUCCESS) != 0)
            repro_worker.has_accepted_error = 1;
        /* Among threads, no one call is sure to come after a read, so their checks wait for the end. */
        if (code == CL_SUCCESS && repro_worker.deferred && !repro_worker.run->is_concurrent)
            repro_check_due(repro_self.actor->location.position);
        return code == CL_SUCCESS;
    }
    repro_claim_report();
    repro_shared->launches -= repro_listed(REPRO_LAUNCHES, repro_self.actor->location.call); /* it has run nothing */
    repro_shared->report.code = code;
    repro_report_ending(REPRO_ENDING_ERROR); /* first, as a driver that refuses a program may crash over its log */
    if (building)
        repro_save_build_log(*building, log_count ? repro_self.log_devices : &FOUND_DEVICE, log_count ? log_count : 1);
    repro_end_task(REPRO_ENDING_ERROR);
    return 0;
}

static void repro_wrong_answer(const char *subject, repro_relation how, const char *expected, const char *actual)
{
    static const char *const wording[] = {"", "at least ", "at most ", "contains "};
    repro_claim_report();
    REPRO_COPY(repro_shared->report.subject, subject);
    REPRO_COPY(repro_shared->report.expected, repro_format("%s%s", wording[how], expected));
    REPRO_COPY(repro_shared->report.actual, actual);
    repro_end_task(REPRO_ENDING_MISMATCH);
}
