/* ---- The stacks of all of a child's threads. The part for each system follows, and offers:
 *
 *   repro_stack                           what the child and its parent share; it starts out as zeros
 *   repro_prepare_stacks(stack)           for the child to call at its start
 *   repro_has_faulted(stack)              whether the child has crashed, and waits for its stacks to be taken
 *   repro_take_stacks(child, stack)       takes them after that, or in a hang, and lets the child go on
 */

enum { REPRO_FRAMES = 64, REPRO_MOST_THREADS = 512 };

typedef struct {
    uint64_t address;
    const char *module;   /* NULL for code that was compiled into memory */
    uint64_t offset;      /* into the module */
    const char *function; /* NULL where no symbol covers the address */
    const char *identity; /* the module's build id or PDB identity, or NULL */
    int is_own;           /* it lies in the child's executable */
} repro_frame;

typedef struct {
    const char *name;
    repro_thread_state state;
    int frame_count;
    repro_frame frames[REPRO_FRAMES]; /* innermost first */
    long id;
} repro_thread;

typedef struct {
    repro_thread *threads; /* the one at fault or at work first */
    int count;
    const char *note; /* why some or all are missing */
} repro_stacks;

static const char *repro_frame_name(const repro_frame *frame)
{
    return repro_format("%s+0x%llx", frame->module ? frame->module : "[anonymous]",
                        (unsigned long long)(frame->module ? frame->offset : frame->address));
}

/* Returns a frame with this address that has been named already. The threads of a pool have the same ones. */
static const repro_frame *repro_known_frame(const repro_stacks *stacks, uint64_t address)
{
    for (const repro_thread *thread = stacks->threads; thread < stacks->threads + stacks->count; thread++)
        for (int at = 0; at < thread->frame_count; at++)
            if (thread->frames[at].address == address)
                return &thread->frames[at];
    return NULL;
}

static int repro_is_kernel_frame(const repro_frame *frame)
{
    return !frame->module || (frame->function && strstr(frame->function, REPRO_KERNEL_FUNCTION_PREFIX) == frame->function);
}

/* Returns whether a thread that does not run is in a call of the program's or waits for a lock, and so is not idle. */
static int repro_is_held_up(const repro_thread *thread)
{
    for (int at = 0; at < thread->frame_count; at++) {
        const char *function = at < REPRO_WAITING_FRAMES ? thread->frames[at].function : NULL;
        for (const char *const *part = REPRO_LOCKING_FUNCTIONS; function && *part; part++)
            if (strstr(function, *part))
                return 1;
        if (thread->frames[at].is_own)
            return 1;
    }
    return 0;
}

/* Returns the key of the threads' order. A driver may wait by spinning, so one in a kernel comes first. */
static int repro_thread_rank(const repro_thread *thread)
{
    int is_in_kernel = 0;
    for (int at = 0; at < thread->frame_count; at++)
        is_in_kernel |= repro_is_kernel_frame(&thread->frames[at]);
    return 2 * (int)thread->state + !is_in_kernel;
}

/* Adds a thread that has frames, in its place in the order. */
static void repro_add_thread(repro_stacks *stacks, repro_thread thread)
{
    if (thread.state > REPRO_THREAD_STATE_RUNNING && repro_is_kernel_frame(thread.frames))
        thread.state = REPRO_THREAD_STATE_RUNNING;
    if (thread.state == REPRO_THREAD_STATE_IDLE && repro_is_held_up(&thread))
        thread.state = REPRO_THREAD_STATE_WAITING;
    stacks->threads = repro_resize(stacks->threads, (size_t)(stacks->count + 1) * sizeof thread);
    int at = stacks->count++;
    for (; at && repro_thread_rank(&stacks->threads[at - 1]) > repro_thread_rank(&thread); at--)
        stacks->threads[at] = stacks->threads[at - 1];
    stacks->threads[at] = thread;
}

static const char *repro_missing_stacks_note(int missing, int total, const char *cause)
{
    return !missing ? NULL : repro_format("%d of %d threads have no stack: %s.", missing, total, cause);
}

static void repro_json_frames(repro_text *json, const repro_thread *thread)
{
    repro_json(json, "stack", "[");
    for (int at = 0; at < thread->frame_count; at++)
        repro_json_string(json, NULL, repro_frame_name(&thread->frames[at]));
    repro_add(json, "]");
}

static void repro_json_thread(repro_text *json, const repro_thread *thread)
{
    const char *listed[REPRO_FRAMES + 1] = {0}, **next = listed;
    repro_json(json, NULL, "{");
    repro_json_string(json, "name", thread->name);
    repro_json_public(json, "state", repro_thread_state_names[thread->state]);
    repro_json_frames(json, thread);
    repro_json(json, "functions", "[");
    for (int at = 0; at < thread->frame_count; at++)
        repro_json_string(json, NULL, thread->frames[at].function ? thread->frames[at].function : "");
    repro_add(json, "], \"modules\": {");
    for (const repro_frame *frame = thread->frames; frame < thread->frames + thread->frame_count; frame++)
        if (frame->identity && !repro_listed(listed, frame->module)) {
            *next++ = frame->module;
            repro_json_string(json, repro_scrubbed(frame->module, strlen(frame->module)).bytes, frame->identity);
        }
    repro_add(json, "}}");
}

/* Adds `threads`, and the first one's frames as `stack`, to an open object. */
static void repro_json_stacks(repro_text *json, const repro_stacks *stacks)
{
    if (!stacks->count)
        return;
    repro_json_frames(json, stacks->threads);
    repro_json(json, "threads", "[");
    for (int at = 0; at < stacks->count; at++)
        repro_json_thread(json, &stacks->threads[at]);
    repro_add(json, "]");
}
