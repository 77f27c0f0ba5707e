/* ---- The stacks of the application's processes, at a crash or when it is stopped ---- */

enum { MOST_PROCESSES_WITH_STACKS = 4 };

/* Returns what the companion library shares from a journal's process, or NULL if it has not got so far. */
static repro_stack *shared_stack(watched_journal *watched)
{
    if (!watched->stack_path && header_of(watched)->process)
        watched->stack_path = in_work_folder("journals/%llu.stacks", (unsigned long long)header_of(watched)->process);
    if (!watched->stack && watched->stack_path && repro_file_size(watched->stack_path) == sizeof(repro_stack))
        watched->stack = repro_map_file(watched->stack_path, sizeof(repro_stack));
    return watched->stack;
}

static void take_stacks(watched_journal *watched)
{
    watched->stacks = shared_stack(watched) ? repro_take_stacks(process_with_id(header_of(watched)->process), watched->stack)
        : (repro_stacks){.note = "There are no stacks: the process could not load the library that offers them."};
}

/* Takes the stacks of each process that waits after a fault. It may yet handle that fault itself. */
static void attend_to_faults(repro_child leader)
{
    for EACH_JOURNAL(watched)
        if (shared_stack(watched) && repro_has_faulted(watched->stack) && is_running_for_us(leader, header_of(watched)->process))
            take_stacks(watched);
}

/* Adds the stacks of the processes that are being stopped, those in a call first, and of those that crashed. */
static void add_stacks(application_ending *ending, repro_child leader)
{
    int count = 0, has_crashed = repro_listed(CRASH_SIGNALS, signal_of(ending->end));
    for (int is_in_call = 1; is_in_call >= 0; is_in_call--)
        for EACH_JOURNAL(watched) {
            const struct header *header = header_of(watched);
            if ((waiting_since(watched) < INFINITY) != is_in_call || count == MOST_PROCESSES_WITH_STACKS || watched->has_given_stacks)
                continue;
            if (is_running_for_us(leader, header->process))
                take_stacks(watched);
            else if ((header->exiting_thread && !has_crashed) || !(watched->stacks.count || has_crashed))
                continue;
            else if (!watched->stacks.count && header->process == ending->process)
                watched->stacks.note = "There are no stacks: the crash went to a handler of the program's or the driver's, or to none.";
            if (!watched->stacks.count && !watched->stacks.note)
                continue;
            repro_text json = {0};
            repro_add(&json, "{\"process\": %llu", (unsigned long long)header->process);
            repro_json_public(&json, "note", watched->stacks.note);
            repro_json_stacks(&json, &watched->stacks);
            if (ending->stacks.size + json.size < MOST_JSON_BYTES / 2)
                repro_json(&ending->stacks, NULL, "%s}", json.bytes);
            watched->has_given_stacks = ++count;
        }
}
