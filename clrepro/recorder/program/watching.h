/* ---- Runs the application until it ends, its time is up or the person stops it ---- */

static const double TICK = 0.05;

/* Returns the longest call under way in a process that is running, as the time when it began; or infinity. */
static double earliest_call(repro_child leader)
{
    double since = INFINITY;
    for EACH_JOURNAL(watched)
        if (waiting_since(watched) < since && is_running_for_us(leader, header_of(watched)->process))
            since = waiting_since(watched);
    return since;
}

static int is_any_writer_running(repro_child leader)
{
    for EACH_JOURNAL(watched)
        if (is_running_for_us(leader, header_of(watched)->process))
            return 1;
    return 0;
}

/* Asks why the person has pressed Ctrl+C, and returns whether the recording is to stop. */
static int ask_why_stopped(application_ending *ending)
{
    for (;;) {
        const char *answer = repro_prompt("\n\nWhat do you see?\n"
                                          "  1  It hangs now.\n"
                                          "  2  The result was wrong.\n"
                                          "  3  Something else. Stop recording.\n"
                                          "  4  Nothing yet. Go on recording.\n"
                                          "Type a number, and press Enter:");
        if (feof(stdin) || ferror(stdin))
            return 1;
        if (*answer == '1' || strstr(answer, "hang"))
            ending->complaint = COMPLAINT_HANG;
        else if (*answer == '2' || strstr(answer, "wrong"))
            ending->complaint = COMPLAINT_WRONG_RESULT;
        if (ending->complaint || *answer == '3' || *answer == '4')
            return *answer != '4';
    }
}

static void catch_interruptions(void)
{
    repro_interruption = 0;
    repro_on_interruption(repro_interrupt);
    signal(SIGINT, repro_interrupt); /* a shell's background job would ignore it */
}

/* Returns why the application is to be stopped now, or NULL. */
static const char *reason_to_stop(application_ending *ending, repro_child leader, double deadline)
{
    if (repro_interruption == SIGINT && repro_can_ask() && !ending->complaint) {
        repro_on_interruption(SIG_DFL); /* from here on the guard sees to it */
        int stops = ask_why_stopped(ending);
        catch_interruptions();
        if (!stops)
            return NULL;
    } else if (!repro_interruption) {
        if (!options.timeout || seconds_since_1970() < deadline)
            return NULL;
        double since = earliest_call(leader); /* a call from before the deadline gets its time to become a hang */
        return since > deadline || seconds_since_1970() - since >= options.timeout ? STOP_TIMEOUT : NULL;
    }
    double since = earliest_call(leader);
    while (repro_same(ending->complaint, COMPLAINT_HANG) && since < INFINITY && earliest_call(leader) == since
           && seconds_since_1970() - since < DEFAULT_HANG_SECONDS)
        nap_for(TICK);
    return STOP_REQUEST;
}

static void watch_application(application_ending *ending, repro_child leader)
{
    double deadline = seconds_since_1970() + options.timeout, orphaned_at = 0;
    ending->process = id_of(leader);
    for (; !ending->stop; nap_for(ending->stop ? 0 : TICK)) {
        if (!orphaned_at && repro_has_ended(leader, &ending->end))
            orphaned_at = repro_clock();
        /* A launcher's children get some time to reach OpenCL. */
        int may_yet_begin = orphaned_at && repro_clock() < orphaned_at + LAUNCH_SECONDS && !journal_count && is_anything_running(leader);
        look_at_journals(&leader);
        attend_to_faults(leader);
        collect_orphans(leader);
        if (orphaned_at && !is_any_writer_running(leader) && !(may_yet_begin && !journal_count))
            ending->stop = STOP_EXIT;
        else
            ending->stop = reason_to_stop(ending, leader, deadline);
    }
    ending->at = seconds_since_1970();
    find_journals();
    for EACH_JOURNAL(watched)
        if (is_running_for_us(leader, header_of(watched)->process))
            repro_json(&ending->stopped, NULL, "%llu", (unsigned long long)header_of(watched)->process);
    if (!ending->stopped.size && repro_has_ended(leader, &ending->end))
        ending->stop = STOP_EXIT; /* while the person was answering */
    add_stacks(ending, leader);
    end_application(leader);
    look_at_journals(NULL);
}
