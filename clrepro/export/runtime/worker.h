/* ---- The worker: calls, checks and notes. It judges nothing. ---- */

typedef struct repro_suspicion {
    struct repro_suspicion *next;
    int signature;
    repro_data got;
} repro_suspicion;

/* A check or a recording that waits for the end, with the place that it came from. */
typedef struct repro_deferred {
    struct repro_deferred *next;
    const void *memory;
    repro_data expected;
    repro_tolerance bounds;
    repro_suspicion *suspects;
    const char *key; /* of a recording, whose size is expected.count */
    void *place;     /* the used start of a repro_place_in_run */
    size_t place_size;
} repro_deferred;

static struct {
    const repro_run *run;
    const char *const *next_step; /* noted with its first operation, so that a late crash has a call to its name */
    double next_timeout;
    size_t names_size, accepted_count;
    int has_accepted_error;
    cl_int accepted[REPRO_MOST_CODES];
    const cl_program *building;
    const cl_device_id *log_devices;
    size_t log_device_count;
    const char *missing[160]; /* the functions that this driver lacks */
    repro_suspicion *suspects;
    repro_deferred *deferred, **last_deferred;
} repro_work;

static void repro_fail(const char *symptom)
{
    REPRO_COPY(repro_shared->symptom, symptom);
    repro_leave(REPRO_FAILED);
}

void repro_timeout(double seconds)
{
    repro_work.next_timeout = repro_shared->forced_timeout ? repro_shared->forced_timeout : seconds;
}

void repro_step(const char *const *names)
{
    repro_work.next_step = names;
    repro_timeout(repro_work.run->timeout);
}

static void repro_note_step(void)
{
    char *to = repro_shared->at.names;
    if (!repro_work.next_step)
        return;
    for (const char *const *name = repro_work.next_step; *name; name++) {
        size_t size = strlen(*name) + 1;
        to = (char *)memcpy(to, *name, size) + size;
    }
    *to++ = 0;
    repro_work.names_size = (size_t)(to - repro_shared->at.names);
    repro_work.next_step = NULL;
    repro_shared->at.call[0] = 0;
    repro_shared->timeout = repro_work.next_timeout;
}

static void repro_note_host_work(void)
{
    repro_note_step();
    repro_shared->is_host_work = 1;
    repro_end_wait();
}

void repro_note_round(int depth, uint64_t round)
{
    repro_shared->at.rounds[depth - 1] = round;
}

void repro_stop(void)
{
    repro_leave(REPRO_STOPPED);
}

void repro_accept(const cl_int *codes, size_t count)
{
    repro_work.accepted_count = count < REPRO_MOST_CODES ? count : REPRO_MOST_CODES;
    memcpy(repro_work.accepted, codes, repro_work.accepted_count * sizeof *codes);
}

void repro_building(const cl_program *program)
{
    repro_work.building = program;
}

void repro_build_logs_of(const cl_device_id *devices, size_t count)
{
    repro_work.log_devices = devices;
    repro_work.log_device_count = count;
}

void repro_calling(const char *call, int line)
{
    repro_place_in_run *at = &repro_shared->at;
    size_t length = strcspn(call, "(") % sizeof at->call;
    repro_note_step();
    at->nth = !at->call[length] && !memcmp(at->call, call, length) ? at->nth + 1 : 0;
    memcpy(at->call, call, length);
    at->call[length] = 0;
    at->line = line;
    repro_shared->is_host_work = 0;
    if (*repro_work.missing && repro_listed(repro_work.missing, at->call))
        repro_give_up("the driver lacks %s", at->call);
    if (!repro_shared->has_launched)
        repro_shared->has_launched = repro_same(at->call, "clEnqueueNDRangeKernel") || repro_same(at->call, "clEnqueueTask");
    else
        repro_shared->has_launched = 2;
    status = CL_SUCCESS;
    repro_begin_wait();
}

/* The failure is noted first, as a driver that refuses a program may also crash over its log. */
static void repro_save_build_log(cl_program program, const cl_device_id *devices, size_t count)
{
    repro_shared->progress = REPRO_FAILED;
    repro_shared->timeout = 10;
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
    const cl_program *building = repro_work.building;
    size_t count = repro_work.accepted_count, logs = repro_work.log_device_count, at = 0;
    repro_end_wait();
    repro_work.building = NULL;
    repro_work.accepted_count = repro_work.log_device_count = 0;
    while (at < count && repro_work.accepted[at] != code)
        at++;
    if (count ? at < count : code == CL_SUCCESS) {
        repro_work.has_accepted_error |= code != CL_SUCCESS;
        return code == CL_SUCCESS;
    }
    const char *const *builds = REPRO_LIST("clBuildProgram", "clCompileProgram", "clLinkProgram", NULL);
    repro_shared->has_launched &= 2; /* a first launch that is refused has run nothing */
    repro_shared->code = code;
    repro_shared->has_code = 1;
    REPRO_COPY(repro_shared->symptom, code && repro_listed(builds, repro_shared->at.call) ? "build-failure" : "error");
    if (building)
        repro_save_build_log(*building, logs ? repro_work.log_devices : &device, logs ? logs : 1);
    repro_leave(REPRO_FAILED);
    return 0;
}

static void repro_wrong_answer(const char *subject, repro_relation how, const char *expected, const char *actual)
{
    static const char *const wording[] = {"", "at least ", "at most ", "contains "};
    REPRO_COPY(repro_shared->subject, subject);
    REPRO_COPY(repro_shared->expected, repro_format("%s%s", wording[how], expected));
    REPRO_COPY(repro_shared->actual, actual);
    repro_fail("wrong-result");
}
