/* ---- The supervisor gives a worker a task, holds the clock, and makes the record ---- */

static struct {
    const char *self, *result_path, *variant_in_process;
    int attempts, allows_source, replaces_device, in_process;
    double timeout;
    repro_selector device;
    const char **allowed_env;
    int keeps_whole_output;
    void (*announce_wait)(const repro_actor *actor, double seconds, double timeout);
} repro_options;

static uint64_t repro_left_out; /* platforms that hang or crash when they are asked */
static volatile sig_atomic_t repro_interruption;

static void repro_interrupt(int number)
{
    repro_interruption = number;
}

/* Installs a handler for the signals that ask this program to end, unless they are being ignored. */
static void repro_on_interruption(void (*handler)(int))
{
    static const int numbers[] = {SIGINT, SIGTERM, REPRO_HANG_UP_SIGNAL};
    for (size_t at = 0; at < REPRO_COUNT(numbers); at++)
        if (signal(numbers[at], handler) == SIG_IGN)
            signal(numbers[at], SIG_IGN);
}

/* How a worker's task went. */
typedef struct {
    repro_record record;
    repro_record earlier; /* of a deferred check, if its ending is a mismatch */
    repro_record stall;   /* of the first long wait for the GPU, as a hang, if a reset may have ended it */
    int may_have_reset_gpu;
    double memory_left;
    repro_stacks stacks; /* of the hang, or of the latest fault */
    repro_text answer; /* a list of devices, a machine record or a build log */
    int asking_platform, has_hung, has_survived_kill;
    repro_process_end end;
} repro_task_result;

/* Sets environment variables, and returns their earlier values in the same form. */
static repro_variable *repro_set_variables(const repro_variable *variables)
{
    size_t count = 0;
    while (variables && variables[count].name)
        count++;
    repro_variable *earlier = repro_zeroed((count + 1) * sizeof *earlier);
    for (size_t at = 0; at < count; at++) {
        const char *value = repro_getenv(variables[at].name);
        earlier[at].name = variables[at].name;
        earlier[at].value = value ? repro_format("%s", value) : NULL;
    }
    for (size_t at = 0; at < count; at++)
        repro_setenv(variables[at].name, variables[at].value);
    return earlier;
}

/* The clock of one call. Time in which the worker is stopped or compiles does not count. */
typedef struct {
    repro_actor *actor; /* NULL until it has started */
    int is_build;
    double seconds, compiler_seconds;
    uint64_t code_size;
} repro_call_clock;

static int repro_has_new_code(repro_call_clock *timer, repro_child child)
{
    uint64_t earlier = timer->code_size;
    (void)child;
    return (timer->code_size = repro_code_size(child)) != earlier;
}

/* Advances the clock, and returns whether the call, or the host's work, is a hang. */
static int repro_has_run_out(repro_call_clock *timer, repro_child child, const repro_run *run, double elapsed)
{
    repro_actor *actor = timer->actor ? timer->actor : repro_leading_actor(run, repro_shared, 0);
    int is_call = actor->heartbeat & 1;
    if (!timer->actor) {
        timer->actor = actor;
        timer->is_build = repro_listed(REPRO_BUILDS, actor->location.call);
        timer->code_size = repro_code_size(child);
        if (is_call && repro_shared->task >= REPRO_RUN_STEPS && !(timer->is_build && repro_is_observed_hang(run, actor)))
            timer->compiler_seconds = REPRO_COMPILER_SECONDS;
    }
    if (repro_is_stopped(child))
        return 0;
    timer->seconds += elapsed;
    double timeout = is_call ? actor->timeout : REPRO_HOST_SECONDS;
    int is_over = timer->seconds > timeout;
    if (repro_options.announce_wait && timer->seconds > 2 && floor(timer->seconds) > timer->seconds - elapsed)
        repro_options.announce_wait(actor, timer->seconds, timeout);
    if (timer->compiler_seconds <= 0)
        return is_over;
    if (!repro_has_new_code(timer, child) && !(is_over && (repro_is_compiling(child, timer->is_build) || repro_has_new_code(timer, child))))
        return is_over;
    timer->compiler_seconds -= timer->seconds;
    timer->seconds = 0;
    return 0;
}

/* Returns how long a wait must be for Windows to have reset the GPU in it, which elsewhere is for ever. */
static double repro_seconds_to_reset(void)
{
    int can_reset = repro_same(repro_shared->device.type, "gpu") && repro_tdr_setting("TdrLevel") > 0;
    return can_reset ? REPRO_SHARE_OF_TDR_DELAY * repro_tdr_setting("TdrDelay") : INFINITY;
}

static void repro_note_stall(repro_record *stall, const repro_actor *actor)
{
    static repro_location location;
    location = actor->location;
    stall->ending = REPRO_ENDING_HANG;
    stall->timeout = repro_tdr_setting("TdrDelay");
    repro_locate(stall, &location, 1);
}

/* After a suspected reset, pauses so that one reset fewer than Windows's limit fits into the limit's time. */
static void repro_pace(repro_task_result *result, double seconds)
{
    const repro_record *record = &result->record;
    int has_failed = record->ending == REPRO_ENDING_ERROR || record->ending == REPRO_ENDING_CRASH;
    int may_be_stuck = record->ending == REPRO_ENDING_HANG || (has_failed && seconds >= repro_seconds_to_reset());
    result->may_have_reset_gpu = repro_seconds_to_reset() < INFINITY
        && (result->stall.ending == REPRO_ENDING_HANG || (may_be_stuck && record->has_launched));
    if (!result->may_have_reset_gpu)
        return;
    double length = repro_tdr_setting("TdrLimitTime") / fmax(repro_tdr_setting("TdrLimitCount") - 1, 1);
    repro_print(stderr, repro_format("%s\n", REPRO_PAUSING_AFTER_RESET(repro_format("%g", length))));
    repro_pause(length);
}

/* Makes a record unjudged if the device's lack of out-of-order queues explains its ending. */
static void repro_excuse_in_order_queues(repro_record *record, const repro_run *run)
{
    int is_refused = record->ending == REPRO_ENDING_ERROR && repro_listed(REPRO_QUEUE_CREATIONS, record->call)
        && repro_listed(REPRO_QUEUE_REFUSALS, repro_error_name(record->code));
    if (is_refused || (record->ending == REPRO_ENDING_HANG && run->has_user_events)) {
        record->ending = REPRO_ENDING_UNJUDGED;
        record->reason = is_refused ? REPRO_OUT_OF_ORDER_REFUSED : REPRO_OUT_OF_ORDER_IGNORED;
    }
}

/* Runs a worker until it ends or hangs, and copies the shared memory as it then was into `snapshot`. */
static void repro_supervise(repro_task_result *result, const repro_run *run, repro_shared_memory *snapshot,
                            const char *out, const char *err)
{
    const double longest_tick = 0.1; /* a longer one means that the worker may have been suspended along with us */
    repro_on_interruption(repro_interrupt);
    repro_child child = repro_start_child(repro_options.self, repro_scratch, out, err);
    repro_call_clock timer = {0};
    double previous_time = repro_clock(), trimmed_time = previous_time;
    const double seconds_to_reset = repro_seconds_to_reset();
    uint64_t previous_heartbeat = 0;
    while (!repro_interruption && !result->has_hung && !repro_has_ended(child, &result->end)) {
        if (repro_has_faulted(&repro_shared->stack)) {
            result->stacks = repro_take_stacks(child, &repro_shared->stack);
            memset(&timer, 0, sizeof timer); /* it needs a moment to die */
        }
        double now = repro_clock();
        uint64_t heartbeat = repro_heartbeats();
        result->memory_left = fmin(result->memory_left, repro_memory_left(child));
        if (heartbeat != previous_heartbeat)
            memset(&timer, 0, sizeof timer);
        else if (repro_has_run_out(&timer, child, run, fmin(now - previous_time, longest_tick)))
            result->has_hung = heartbeat == repro_heartbeats() && !repro_has_ended(child, &result->end);
        if (result->has_hung && timer.actor->is_awaiting_calls && !timer.actor->has_waited_enough)
            timer.actor->has_waited_enough = 1, timer.seconds = 0, result->has_hung = 0; /* it will say what is missing */
        int waits_for_gpu = timer.actor && (timer.actor->heartbeat & 1) && !timer.actor->is_awaiting_calls && !timer.is_build && repro_shared->launches;
        if (waits_for_gpu && timer.seconds >= seconds_to_reset && result->stall.ending != REPRO_ENDING_HANG)
            repro_note_stall(&result->stall, timer.actor);
        previous_heartbeat = heartbeat;
        previous_time = now;
        if (now - trimmed_time > 0.25 && !repro_options.keeps_whole_output) {
            repro_cut_file(out, REPRO_OUTPUT_BYTES + 1);
            repro_cut_file(err, REPRO_OUTPUT_BYTES + 1);
            trimmed_time = now;
        }
    }
    memcpy(snapshot, repro_shared, repro_shared_size()); /* now, as a call that hangs may yet return */
    if (result->has_hung)
        result->stacks = repro_take_stacks(child, &repro_shared->stack);
    result->has_survived_kill = !repro_end_child(child);
    repro_on_interruption(SIG_DFL);
    if (repro_interruption)
        exit(128 + repro_interruption);
}

REPRO_THREAD_ENTRY(repro_do_task_on_thread, unused)
{
    (void)unused;
    repro_do_task();
    return 0;
}

/* Does the task in this process. Its output goes straight to the terminal, unless it is to be judged. */
static void repro_work_in_process(const repro_run *run, const char *out, const char *err)
{
    static int terminal[3];
    static int captures;
    captures = run->expected_stdout.bytes != NULL;
    for (int at = 0; at < run->signature_count; at++)
        captures |= run->observed[at].message != NULL;
    fflush(NULL);
    for (int stream = 1; captures && stream <= 2; stream++) {
        terminal[stream] = repro_dup(stream);
        repro_redirect(stream, stream == 1 ? out : err);
    }
    repro_role = REPRO_WORKER_IN_SUPERVISOR;
    if (run->is_concurrent && repro_shared->task == REPRO_RUN_STEPS) { /* any thread may end it, and none can jump here */
        static repro_native_thread thread;
        repro_in_process_task = REPRO_TASK_HAS_THREAD;
        if (!repro_start_thread(&thread, repro_do_task_on_thread, NULL))
            repro_role = REPRO_SUPERVISOR, repro_give_up("this machine lets the process start no further thread");
        while (repro_in_process_task != REPRO_TASK_IS_OVER)
            repro_doze();
    } else if (!setjmp(repro_back_to_supervisor)) {
        repro_do_task();
    }
    repro_role = REPRO_SUPERVISOR;
    fflush(NULL);
    for (int stream = 1; captures && stream <= 2; stream++)
        repro_dup2(terminal[stream], stream);
}

/* Returns what a worker printed. A byte that is not UTF-8 becomes \xNN, which is how a spec expects one. */
static repro_text repro_read_output(const char *path, size_t start)
{
    repro_text raw = repro_read_file(path, REPRO_OUTPUT_BYTES), text = {0};
    repro_extend(&text, 0);
    for (const char *at = raw.bytes + (start < raw.size ? start : raw.size), *end = raw.bytes + raw.size; at < end;) {
        const char *first = at;
        if (repro_next_character(&at, end) != REPRO_MALFORMED || !strncmp(first, "\357\277\275", 3))
            repro_add_bytes(&text, first, (size_t)(at - first));
        else
            while (first < at)
                repro_add(&text, "\\x%02x", (unsigned char)*first++);
    }
    free(raw.bytes);
    return text;
}

/* Switches off each driver's cache that the user has not decided about, and returns the earlier values. */
static repro_variable *repro_switch_caches_off(void)
{
    static const repro_variable switches[] = REPRO_CACHES_OFF;
    repro_variable unset[REPRO_COUNT(switches) + 1] = {{0}};
    for (size_t at = 0, count = 0; at < REPRO_COUNT(switches); at++)
        if (!repro_getenv(switches[at].name))
            unset[count++] = switches[at];
    return repro_set_variables(unset);
}

static const char *repro_unfilled_finding(const repro_choice *choice, const repro_report *report)
{
    int use = report->unfilled_use;
    return choice && use > 0 && use <= choice->handle_use_count ? choice->handle_uses[use - 1].text : NULL;
}

/* Has a task done, by a worker or in this process. `run`, `target` and `choice` are NULL where the task needs none. */
static repro_task_result repro_perform(repro_task task, const repro_run *run, const repro_device *target,
                                       const repro_choice *choice, int in_process)
{
    static repro_shared_memory snapshot;
    const char *out = repro_in_scratch("stdout"), *err = repro_in_scratch("stderr");
    repro_task_result result = {.memory_left = INFINITY};
    repro_record *record = &result.record;
    repro_write_file(out, "wb", "", 0);
    repro_write_file(err, "wb", "", 0);
    repro_remove(repro_in_scratch("answer"));
    memset(repro_shared, 0, repro_shared_size());
    repro_shared->task = task;
    repro_shared->run = run ? (int)(run - repro_the_spec->runs) : 0;
    repro_shared->choice = choice ? (int)(choice - run->choices) : 0;
    repro_shared->left_out = repro_left_out;
    repro_shared->forced_timeout = repro_options.timeout;
    repro_shared->actors->is_taken = 1;
    repro_shared->actors->timeout = REPRO_DISCOVERY_SECONDS;
    repro_shared->actors->location.position = REPRO_PREPARING;
    if (target)
        repro_shared->device = *target;
    const repro_variable *caches = run && run->is_cold ? repro_switch_caches_off() : NULL;
    const repro_variable *earlier = repro_set_variables(run ? run->env : NULL);
    double began = repro_clock();
    if (in_process)
        repro_work_in_process(run, out, err), memcpy(&snapshot, repro_shared, repro_shared_size());
    else
        repro_supervise(&result, choice ? run : NULL, &snapshot, out, err);
    repro_set_variables(earlier);
    repro_set_variables(caches);

    int has_failed_at_exit = snapshot.is_exiting && (result.has_hung || result.end.signal || result.end.status);
    repro_actor *leader = repro_leading_actor(choice ? run : NULL, &snapshot, !result.has_hung);
    repro_record_measurements(record, &snapshot);
    record->uncalled_callbacks = snapshot.uncalled_callbacks;
    if (snapshot.report.is_made && !has_failed_at_exit) {
        repro_record_report(record, &snapshot.report, &leader->location);
    } else {
        repro_record_death(record, &snapshot, leader, result.end, result.has_hung);
        if (result.has_hung || result.end.signal)
            record->stacks = choice && run->is_concurrent ? repro_as_actors(result.stacks, &snapshot, leader) : result.stacks;
    }
    result.asking_platform = snapshot.asking_platform;
    result.answer = repro_read_file(repro_in_scratch("answer"), REPRO_MOST_DEVICES * sizeof(repro_device));
    if (record->ending == REPRO_ENDING_ERROR)
        record->build_log = result.answer;
    record->has_launched = snapshot.launches > 0;
    record->is_output_cut = repro_file_size(out) > REPRO_OUTPUT_BYTES;
    record->out = repro_read_output(out, snapshot.stdout_start);
    record->err = repro_read_output(err, 0);
    if (!in_process)
        repro_pace(&result, repro_clock() - began);
    if (choice && repro_lacks_out_of_order(run, target))
        repro_excuse_in_order_queues(record, run);
    record->trouble = repro_machine_trouble(choice, record, result.memory_left);
    record->unfilled = repro_unfilled_finding(choice, &snapshot.report);
    if (snapshot.earlier.is_made) {
        repro_record_report(&result.earlier, &snapshot.earlier, &snapshot.earlier_location);
        result.earlier.unfilled = repro_unfilled_finding(choice, &snapshot.earlier);
    }
    return result;
}
