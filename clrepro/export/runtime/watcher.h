/* ---- The watcher: gives a worker a task, holds the clock, and gathers what it saw ---- */

enum { REPRO_OUTPUT_LIMIT = 16 << 20, REPRO_LOADING_SECONDS = 30, REPRO_HOST_SECONDS = 600 };

static struct {
    const char *self, *result_path, *variant_in_process;
    int attempts, confirms_setup, allows_source, replaces_device, in_process;
    double timeout;
    repro_selector device;
    const char **allowed_env;
} repro_options;

static uint64_t repro_left_out; /* platforms that hang or crash when they are asked */
static volatile sig_atomic_t repro_interruption;

static void repro_interrupt(int number)
{
    repro_interruption = number;
}

/* What one worker saw. */
typedef struct {
    repro_notes *notes;
    repro_text out, err, answer; /* the answer is a list of devices, a machine record or a build log */
    repro_ending ending;
    int hung, survived, is_cut; /* `survived` a kill; stdout `is_cut` */
    const char *stack[REPRO_FRAMES + 1];
} repro_record_of_attempt;

/* Returns the earlier values, for the next call. */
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

static void repro_watch(repro_record_of_attempt *seen, const char *out, const char *err)
{
    signal(SIGINT, repro_interrupt);
    signal(SIGTERM, repro_interrupt);
    repro_child child = repro_start_child(repro_options.self, repro_scratch, out, err);
    double stuck = 0, before = repro_clock(), trimmed = before;
    for (uint64_t beat = 0; !repro_interruption && !seen->hung && !repro_has_ended(child, &seen->ending);) {
        double now = repro_clock();
        uint64_t latest = repro_shared->beat;
        /* A long gap means that we were suspended ourselves, and the worker perhaps too. */
        stuck = latest != beat ? 0 : stuck + (now - before < 1 ? now - before : 1);
        beat = latest;
        before = now;
        seen->hung = stuck > (beat & 1 ? repro_shared->timeout : REPRO_HOST_SECONDS);
        if (now - trimmed > 0.25) {
            repro_cut_file(out, REPRO_OUTPUT_LIMIT + 1);
            repro_cut_file(err, REPRO_OUTPUT_LIMIT + 1);
            trimmed = now;
        }
    }
    if (seen->hung) {
        memcpy(seen->notes, repro_shared, sizeof *seen->notes); /* the call may yet return */
        repro_take_stack(child, &repro_shared->stack);
    }
    seen->survived = !repro_end_child(child);
    signal(SIGINT, SIG_DFL);
    signal(SIGTERM, SIG_DFL);
    if (repro_interruption)
        exit(128 + repro_interruption);
}

/* Output goes straight to the terminal, unless it is to be judged. */
static void repro_work_here(const repro_run *run, const char *out, const char *err)
{
    static int terminal[3];
    static int captures;
    captures = run->expected_stdout != NULL;
    for (int at = 0; at < run->signature_count; at++)
        captures |= run->observed[at].message != NULL;
    fflush(NULL);
    for (int stream = 1; captures && stream <= 2; stream++) {
        terminal[stream] = repro_dup(stream);
        repro_redirect(stream, stream == 1 ? out : err);
    }
    repro_role = REPRO_WORKER_IN_WATCHER;
    if (!setjmp(repro_back_to_watcher))
        repro_do_task();
    repro_role = REPRO_WATCHER;
    fflush(NULL);
    for (int stream = 1; captures && stream <= 2; stream++)
        repro_dup2(terminal[stream], stream);
}

/* A byte that is not UTF-8 becomes \xNN, which is how a spec expects one. */
static repro_text repro_read_output(const char *path, size_t start)
{
    repro_text raw = repro_read_file(path, REPRO_OUTPUT_LIMIT), text = {0};
    repro_extend(&text, 0);
    for (const char *at = raw.bytes + (start < raw.size ? start : raw.size), *end = raw.bytes + raw.size; at < end;) {
        const char *first = at;
        if (repro_next_character(&at, end) != 0xFFFD || !strncmp(first, "\357\277\275", 3))
            repro_add_bytes(&text, first, (size_t)(at - first));
        else
            while (first < at)
                repro_add(&text, "\\x%02x", (unsigned char)*first++);
    }
    free(raw.bytes);
    return text;
}

static repro_record_of_attempt repro_perform(repro_task task, const repro_run *run, const repro_device *on,
                                             int binaries, int here)
{
    const char *out = repro_in_scratch("stdout"), *err = repro_in_scratch("stderr");
    repro_record_of_attempt seen = {.notes = repro_resize(NULL, sizeof *seen.notes)};
    repro_write_file(out, "wb", "", 0);
    repro_write_file(err, "wb", "", 0);
    repro_remove(repro_in_scratch("answer"));
    memset(repro_shared, 0, sizeof *repro_shared);
    repro_shared->task = task;
    repro_shared->run = run ? (int)(run - repro_the_spec->runs) : 0;
    repro_shared->binaries = binaries;
    repro_shared->left_out = repro_left_out;
    repro_shared->forced_timeout = repro_options.timeout;
    repro_shared->timeout = REPRO_LOADING_SECONDS;
    if (on)
        repro_shared->device = *on;
    const repro_variable *earlier = repro_set_variables(run ? run->env : NULL);
    if (here)
        repro_work_here(run, out, err);
    else
        repro_watch(&seen, out, err);
    repro_set_variables(earlier);
    if (!seen.hung)
        memcpy(seen.notes, repro_shared, sizeof *seen.notes);
    for (int at = 0; at < REPRO_FRAMES && repro_shared->stack.frames[at]; at++)
        seen.stack[at] = repro_frame_name(&repro_shared->stack, at);
    seen.is_cut = repro_reaches(out, REPRO_OUTPUT_LIMIT + 1);
    seen.out = repro_read_output(out, seen.notes->stdout_start);
    seen.err = repro_read_output(err, 0);
    seen.answer = repro_read_file(repro_in_scratch("answer"), REPRO_MOST_DEVICES * sizeof(repro_device));
    return seen;
}

static void repro_forget(repro_record_of_attempt *seen)
{
    free(seen->notes);
    free(seen->out.bytes);
    free(seen->err.bytes);
    free(seen->answer.bytes);
}
