/* ---- What the supervisor and a worker share ---- */

typedef enum { REPRO_LIST_DEVICES, REPRO_DESCRIBE_MACHINE, REPRO_RUN_STEPS, REPRO_TRY_TRIVIAL_KERNEL } repro_task;

enum { REPRO_MOST_SIGNATURES = 4096, REPRO_MOST_CODES = 128, REPRO_TEXT_ROOM = 4096, REPRO_PREPARING = -2 };
enum { REPRO_MOST_ACTORS = REPRO_THREADS + 32, REPRO_MOST_SAMPLES = 96 };

/* Where in its run a worker is. */
typedef struct {
    int position;  /* the operation's number; or REPRO_EXIT, or REPRO_PREPARING before the first */
    int line;      /* of the latest call, in repro.c */
    int nth;       /* how many calls to the same function came just before it in the step */
    char call[64]; /* the latest in this step */
    char actor[96]; /* such as `thread 2`; empty for the main thread */
    uint64_t rounds[REPRO_LOOP_DEPTH + 1];
    char names[REPRO_STEP_NAME_BYTES + 1024]; /* the step's, with a zero after each and another at the end */
} repro_location;

/* The main thread, one of the spec's threads, or one call of a callback. */
typedef struct {
    volatile int64_t is_taken;
    volatile uint64_t heartbeat; /* odd during a call */
    volatile double timeout;     /* for that call */
    volatile int is_host_work, is_callback;
    volatile int is_standing_by;                       /* until other actors have ended */
    volatile int is_awaiting_calls, has_waited_enough; /* the supervisor sets the second */
    long thread;
    int nesting; /* how many actors of the same thread it has interrupted */
    repro_location location;
} repro_actor;

typedef struct {
    uint64_t round;
    double value;
} repro_sample;

/* As clrepro's Measurement. One of memory has no clock. */
typedef struct {
    int turn, sample_count; /* its turn, from 1, among those that have been judged */
    int is_within;          /* its limit, beyond doubt */
    uint64_t rounds;
    double value, low, high, at_most, ratio;
    char step[256], clock[16], reference[288], summary[1024];
    repro_sample samples[REPRO_MOST_SAMPLES + 1];
} repro_measurement;

/* How a worker says that its task ended. */
typedef struct {
    int is_made;
    repro_ending ending;
    cl_int code;
    char reason[REPRO_TEXT_ROOM], subject[256], expected[REPRO_TEXT_ROOM], actual[REPRO_TEXT_ROOM];
    repro_mismatch mismatch;
    char got_matches[REPRO_MOST_SIGNATURES];
    int unfilled_use; /* the first of the handle uses that passed on a NULL, counted from 1 */
} repro_report;

/* This holds no pointer, so that a kernel which scribbles on it cannot bring the supervisor down. */
typedef struct {
    /* The job. */
    repro_task task;
    int run, choice;
    double forced_timeout;
    repro_device device;
    uint64_t left_out; /* a bit for each platform that must not be asked */

    /* The worker's progress. */
    int asking_platform; /* from 1 */
    int is_exiting;
    int launches;        /* that reached the driver, counted up to two */
    size_t stdout_start; /* what comes before it was printed while the driver loaded */
    int measurement_count;
    repro_measurement measurements[REPRO_MEASUREMENTS];
    int64_t uncalled_callbacks; /* registrations whose steps never ran */

    volatile int64_t is_report_claimed;
    volatile int reporter; /* the actor that has claimed it */
    repro_report report;
    repro_report earlier; /* of a deferred check that failed, after which the run went on */
    repro_location earlier_location;
    repro_stack stack;
    repro_actor actors[REPRO_MOST_ACTORS]; /* the main thread first; the others exist only where they are needed */
} repro_shared_memory;

static const repro_spec *repro_the_spec;
static const char *repro_scratch; /* a temporary folder for the shared memory, a worker's output and its answer */
static repro_shared_memory *repro_shared;
static enum { REPRO_SUPERVISOR, REPRO_WORKER, REPRO_WORKER_IN_SUPERVISOR } repro_role;
static jmp_buf repro_back_to_supervisor;
static volatile enum { REPRO_TASK_JUMPS_BACK, REPRO_TASK_HAS_THREAD, REPRO_TASK_IS_OVER } repro_in_process_task;

/* What only the thread that plays an actor needs to know. */
typedef struct {
    repro_actor *actor;
    const char *const *next_step; /* noted with its first operation, so that a late crash has a call to its name */
    int next_position;
    double next_timeout;
    size_t names_size, accepted_count;
    int has_call_failed, is_checking_deferred, has_report;
    cl_int accepted[REPRO_MOST_CODES];
    const cl_program *building;
    const cl_device_id *log_devices;
    size_t log_device_count;
    struct repro_known_bad *known_bad;
    int timers;                     /* that are running */
    double own_since, own_seconds;  /* of this program's own work under them */
} repro_actor_state;

static REPRO_THREAD_LOCAL repro_actor_state repro_self;

/* What a replay does differently from an exported program in finding its device. */
static struct {
    void (*bind_driver)(void);
    void (*prepare_device)(cl_device_id found);
} repro_hooks;

static int repro_actor_count(void)
{
    for (int at = 0; repro_the_spec && at < repro_the_spec->run_count; at++)
        if (repro_the_spec->runs[at].is_concurrent)
            return REPRO_MOST_ACTORS;
    return 1;
}

static size_t repro_shared_size(void)
{
    return offsetof(repro_shared_memory, actors) + (size_t)repro_actor_count() * sizeof(repro_actor);
}

static char *repro_in_scratch(const char *name)
{
    return repro_format("%s/%s", repro_scratch, name);
}

/* Returns a run's index in the spec's table, or -1 if there is no such variant. */
static int repro_run_number(const char *variant_or_null)
{
    for (int at = 0; at < repro_the_spec->run_count; at++) {
        const char *variant = repro_the_spec->runs[at].variant;
        if (variant == variant_or_null || repro_same(variant, variant_or_null))
            return at;
    }
    return -1;
}

/* Returns a number that tells one run from another. It is no secret, and says nothing about the machine. */
static uint64_t repro_unique_number(void)
{
    static uint64_t calls;
    uint64_t seed = repro_splitmix64((uint64_t)time(NULL), (uint64_t)repro_process_id());
    return repro_splitmix64(repro_splitmix64(seed, (uint64_t)(repro_clock() * 1e9) ^ (uintptr_t)&seed), calls++);
}

#define REPRO_COPY(array, text) repro_copy(array, sizeof(array), text)

static void repro_copy(char *to, size_t room, const char *text)
{
    size_t size = strlen(text) < room ? strlen(text) : room - 1;
    memcpy(to, text, size);
    to[size] = 0;
}

static void repro_begin_wait(void)
{
    repro_self.actor->heartbeat = (repro_self.actor->heartbeat + 1) | 1;
}

static void repro_end_wait(void)
{
    repro_self.actor->heartbeat = (repro_self.actor->heartbeat | 1) + 1;
}

static void repro_stand_still(void)
{
    for (;;)
        repro_pause(1);
}

/* Comes before any writing to the report. Only the first actor that fails gets past it. */
static void repro_claim_report(void)
{
    if (!repro_self.has_report && repro_atomic_exchange(&repro_shared->is_report_claimed, 1))
        repro_stand_still();
    repro_self.has_report = 1;
    repro_self.actor = repro_self.actor ? repro_self.actor : repro_shared->actors;
    repro_shared->reporter = (int)(repro_self.actor - repro_shared->actors);
}

static void repro_report_ending(repro_ending ending)
{
    repro_claim_report();
    repro_shared->report.ending = ending;
    repro_shared->report.is_made = 1;
}

/* Ends the task. The driver's exit handlers run only after the last step: earlier, they could add a failure. */
static void repro_end_task(repro_ending ending)
{
    repro_report_ending(ending);
    repro_begin_wait();
    fflush(NULL);
    if (repro_in_process_task == REPRO_TASK_HAS_THREAD)
        repro_in_process_task = REPRO_TASK_IS_OVER, repro_stand_still();
    if (repro_role == REPRO_WORKER_IN_SUPERVISOR)
        longjmp(repro_back_to_supervisor, 1);
    if (repro_shared->is_exiting)
        exit(0);
    repro_exit_at_once(0);
}

static void repro_give_up(const char *format, ...)
{
    char reason[REPRO_TEXT_ROOM];
    int is_out_of_room = errno == ENOSPC || errno == EFBIG;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reason, sizeof reason, format, arguments);
    va_end(arguments);
    if (repro_role == REPRO_SUPERVISOR) {
        fprintf(stderr, "error: %s\n", reason);
        exit(is_out_of_room ? repro_exit_statuses[REPRO_VERDICT_SKIPPED] : REPRO_OWN_FAULT);
    }
    repro_claim_report();
    REPRO_COPY(repro_shared->report.reason, reason);
    repro_end_task(REPRO_ENDING_UNJUDGED);
}

static const char *repro_error_name(cl_int code)
{
#define REPRO_ERROR_NAME(name) \
    if (code == name)          \
        return #name;
    REPRO_ERRORS(REPRO_ERROR_NAME)
    return code == RETURNED_NULL ? "RETURNED_NULL" : repro_format("%d", (int)code);
}
