/* ---- The spec's threads and callbacks. Each is an actor, with a place of its own in the shared memory. ---- */

/* Makes this thread a new actor, in the given rounds of the loops around it. */
static void repro_become_actor(const char *name, int is_callback, const uint64_t *rounds)
{
    repro_actor *actor = repro_shared->actors + 1;
    while (repro_atomic_exchange(&actor->is_taken, 1))
        if (++actor == repro_shared->actors + REPRO_MOST_ACTORS)
            repro_give_up("more than %d threads and callbacks ran at once", REPRO_MOST_ACTORS);
    actor->nesting = repro_self.actor ? repro_self.actor->nesting + 1 : 0;
    actor->thread = repro_thread_id();
    actor->is_callback = is_callback;
    actor->location.position = REPRO_PREPARING;
    REPRO_COPY(actor->location.actor, name);
    memcpy(actor->location.rounds, rounds, sizeof actor->location.rounds);
    memset(&repro_self, 0, sizeof repro_self);
    repro_self.actor = actor;
    repro_end_wait();
}

static void repro_retire_actor(void)
{
    repro_end_wait();
    repro_unlock(&repro_self.actor->is_taken);
}

typedef struct {
    repro_steps steps;
    int number, count;
    volatile int64_t *ready;
    const uint64_t *rounds;
    repro_native_thread handle;
} repro_thread_start;

REPRO_THREAD_ENTRY(repro_thread_main, argument)
{
    const repro_thread_start *start = argument;
    char name[32];
    snprintf(name, sizeof name, "thread %d", start->number);
    repro_become_actor(name, 0, start->rounds);
    repro_atomic_add(start->ready, 1);
    for (unsigned spins = 0; *start->ready < start->count; spins++) /* waking from a sleep would part them */
        if (spins % 4096 == 4095)
            repro_yield();
    start->steps();
    repro_retire_actor();
    return 0;
}

void repro_run_threads(const repro_steps *steps, int count)
{
    repro_thread_start starts[REPRO_THREADS];
    volatile int64_t ready = 0;
    repro_actor *actor = repro_self.actor;
    repro_begin_host_operation();
    repro_end_own_work();
    for (int at = 0; at < count; at++) {
        starts[at] = (repro_thread_start){steps[at], at + 1, count, &ready, actor->location.rounds, 0};
        if (!repro_start_thread(&starts[at].handle, repro_thread_main, &starts[at]))
            repro_give_up("this machine lets the process start no further thread");
    }
    actor->is_standing_by = 1;
    for (int at = 0; at < count; at++)
        repro_join_thread(starts[at].handle);
    actor->is_standing_by = 0;
    repro_end_wait();
}

/* One registration of a callback. It is never freed, as a faulty driver may call it again at any time. */
typedef struct repro_registration {
    struct repro_registration *earlier; /* of the same step */
    const char *name;
    repro_callback_steps steps;
    volatile int64_t begun, finished;
    volatile cl_int status;
    const repro_saved_location *volatile counted_at; /* the `called` that has found it to be called once */
    uint64_t rounds[REPRO_LOOP_DEPTH + 1];
    uint64_t captured[1];
} repro_registration;

static struct {
    volatile int64_t running, awaited; /* the calls in progress; the registrations with steps, not yet called */
    volatile int is_closed;            /* the last step is over */
    const repro_registration *volatile repeated; /* one that was called again after it had been counted */
} repro_callbacks;

void *repro_register(void *earlier, const char *name, repro_callback_steps steps, const uint64_t *captured, size_t count)
{
    repro_begin_host_operation();
    repro_registration *added = repro_zeroed(sizeof *added + count * sizeof *captured);
    added->earlier = earlier, added->name = name, added->steps = steps;
    memcpy(added->rounds, repro_self.actor->location.rounds, sizeof added->rounds);
    if (count)
        memcpy(added->captured, captured, count * sizeof *captured);
    if (steps)
        repro_atomic_add(&repro_callbacks.awaited, 1);
    return added;
}

void repro_on_event(cl_event event, cl_int told, void *user_data)
{
    repro_registration *registration = user_data;
    (void)event;
    repro_atomic_add(&repro_callbacks.running, 1);
    registration->status = told;
    int is_first = !repro_atomic_add(&registration->begun, 1);
    if (registration->counted_at)
        repro_callbacks.repeated = registration;
    if (registration->steps && !repro_callbacks.is_closed) {
        repro_actor_state interrupted = repro_self; /* a driver may call back from inside a call */
        cl_int interrupted_status = status;
        repro_become_actor(registration->name, 1, registration->rounds);
        registration->steps(registration->captured);
        repro_retire_actor();
        repro_self = interrupted;
        status = interrupted_status;
        repro_atomic_add(&repro_callbacks.awaited, -is_first);
    }
    repro_atomic_add(&registration->finished, 1);
    repro_atomic_add(&repro_callbacks.running, -1);
}

void repro_on_destruction(void *object, void *user_data)
{
    (void)object;
    repro_on_event(NULL, CL_COMPLETE, user_data);
}

static const char *repro_status_name(cl_int code)
{
    static const char *const names[] = {"CL_COMPLETE", "CL_RUNNING", "CL_SUBMITTED", "CL_QUEUED"};
    return (unsigned)code < REPRO_COUNT(names) ? names[code] : repro_format("%d", (int)code);
}

/* Returns the calls of the latest registrations that have begun, or that have finished. */
static uint64_t repro_count_calls(const repro_registration *latest, uint64_t registrations, int must_have_finished)
{
    uint64_t calls = 0;
    for (; latest && registrations--; latest = latest->earlier)
        calls += (uint64_t)(must_have_finished ? latest->finished : latest->begun);
    return calls;
}

static void repro_wrong_number_of_calls(const char *subject, uint64_t expected, uint64_t actual)
{
    repro_wrong_answer(subject, REPRO_EQUALS, repro_format("%llu", (unsigned long long)expected),
                       repro_format("%llu", (unsigned long long)actual));
}

void repro_expect_calls(void *callback, const char *name, uint64_t registrations, uint64_t times, int64_t expected_status)
{
    repro_actor *actor = repro_self.actor;
    repro_registration *latest = callback;
    const repro_saved_location *here = NULL;
    repro_begin_host_operation();
    repro_end_own_work();
    /* The supervisor holds the clock, since it knows when the driver is merely compiling. */
    actor->is_awaiting_calls = 1;
    repro_begin_wait();
    double deadline = repro_role == REPRO_WORKER ? INFINITY : repro_clock() + actor->timeout;
    while (repro_count_calls(latest, registrations, 1) < times && !actor->has_waited_enough && repro_clock() < deadline)
        repro_doze();
    repro_end_wait();
    actor->is_awaiting_calls = actor->has_waited_enough = 0;
    if (!times && !*actor->location.rounds) /* a call that comes too soon may be on its way */
        for (double start = repro_clock(); repro_clock() < start + REPRO_EXTRA_CALL_SECONDS;)
            repro_doze();
    uint64_t calls = repro_count_calls(latest, registrations, 0);
    if (calls != times)
        repro_wrong_number_of_calls(repro_format("the number of calls of %s", name), times, calls);
    for (uint64_t left = registrations; latest && left--; latest = latest->earlier) {
        int is_right = expected_status == REPRO_ANY_ERROR ? latest->status < 0 : latest->status == expected_status;
        if (latest->begun > 1 && times <= registrations)
            repro_wrong_number_of_calls(repro_format("the number of calls of one registration of %s", name), 1, (uint64_t)latest->begun);
        if (latest->begun && expected_status != REPRO_ANY_STATUS && !is_right)
            repro_wrong_answer(repro_format("the status passed to %s", name), REPRO_EQUALS,
                               expected_status == REPRO_ANY_ERROR ? "an error" : repro_status_name((cl_int)expected_status),
                               repro_status_name(latest->status));
        if (latest->begun == 1 && !latest->counted_at)
            latest->counted_at = here = here ? here : repro_save_location();
    }
}

/* Lets the callbacks come to their end after the last step, and makes sure that none was called once too often. */
static void repro_close_callbacks(void)
{
    repro_actor *actor = repro_self.actor;
    actor->is_standing_by = 1;
    double start = repro_clock();
    while (repro_callbacks.running || repro_clock() < start + (repro_callbacks.awaited ? REPRO_LATE_CALL_SECONDS : REPRO_EXTRA_CALL_SECONDS))
        repro_doze();
    repro_callbacks.is_closed = 1;
    while (repro_atomic_add(&repro_callbacks.running, 0))
        repro_doze();
    actor->is_standing_by = 0;
    repro_shared->uncalled_callbacks = repro_callbacks.awaited;
    const repro_registration *repeated = repro_callbacks.repeated;
    if (repeated) {
        repro_restore_location(repeated->counted_at);
        repro_wrong_number_of_calls(repro_format("the number of calls of one registration of %s", repeated->name), 1, (uint64_t)repeated->begun);
    }
}
