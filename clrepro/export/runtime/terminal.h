/* ---- What the person at the machine reads, and is asked ---- */

static void repro_show_text(const char *heading, const char *bytes, size_t size)
{
    repro_text excerpt = {0};
    if (!size)
        return;
    repro_add(&excerpt, "%.*s%s", size < 2000 ? (int)size : 2000, bytes, size > 2000 ? " [...]" : "");
    while (excerpt.size && strchr("\r\n", excerpt.bytes[excerpt.size - 1]))
        excerpt.bytes[--excerpt.size] = 0;
    repro_replace(&excerpt, "\n", "\n    | ");
    repro_say(stdout, "  %s:\n    | %s\n", heading, excerpt.bytes);
}

static void repro_show_mismatch(const repro_mismatch *mismatch)
{
    repro_type type = repro_type_named(mismatch->type);
    repro_say(stdout, "  %llu of %llu %s values differ:\n", (unsigned long long)mismatch->differing,
              (unsigned long long)mismatch->total, mismatch->type);
    for (const repro_difference *pair = mismatch->first; pair < mismatch->first + mismatch->first_count; pair++)
        repro_say(stdout, "    [%llu]%s expected %s, got %s\n", (unsigned long long)pair->index,
                  type.lanes > 1 ? repro_format(".s%x", (unsigned)pair->lane) : "",
                  repro_value_text(pair->expected, type), repro_value_text(pair->actual, type));
}

/* Returns a failure in one line, such as `crash (SIGSEGV) in clFinish at step end`. */
static char *repro_failure_summary(const repro_judgement *failure)
{
    const repro_record *record = &failure->record;
    repro_text text = {0};
    repro_add(&text, "%s", failure->symptom);
    if (failure->error || record->signal)
        repro_add(&text, " (%s)", failure->error ? failure->error : record->signal);
    else if (record->ending == REPRO_ENDING_CRASH)
        repro_add(&text, " (exit status %#llx)", record->exit_status);
    else if (record->ending == REPRO_ENDING_HANG)
        repro_add(&text, " (%g s)", record->timeout);
    if (record->call)
        repro_add(&text, " in %s", record->call);
    if (record->place)
        repro_add(&text, " at step %s", repro_step_name(record));
    if (record->place && *record->place == '#' && !repro_same(record->place, repro_step_name(record)))
        repro_add(&text, " (%s)", record->place);
    return text.bytes;
}

static void repro_show_stack(const repro_thread *thread, int thread_count)
{
    repro_say(stdout, "  stack of %s (%s)%s:\n", thread->name, repro_thread_state_names[thread->state],
              thread_count > 1 ? repro_format("; the result has all %d threads", thread_count) : "");
    for (const repro_frame *frame = thread->frames; frame < thread->frames + thread->frame_count && frame < thread->frames + 12; frame++)
        repro_say(stdout, "    %s%s%s\n", repro_frame_name(frame), frame->function ? " " : "", frame->function ? frame->function : "");
}

static void repro_show_failure(const repro_judgement *failure, const repro_run *run)
{
    const repro_record *record = &failure->record;
    const char *line = record->call && record->line ? repro_format(" (repro.c:%d)", record->line) : "";
    repro_say(stdout, "  %s%s\n", repro_failure_summary(failure), line);
    if (record->pending_text)
        repro_say(stdout, "%s", record->pending_text);
    else if (record->actor)
        repro_say(stdout, "  in %s\n", record->actor);
    if (record->subject)
        repro_say(stdout, "  %s: expected %s, got %s\n", record->subject, record->expected, record->actual);
    if (record->mismatch)
        repro_show_mismatch(record->mismatch);
    if (record->stacks.count)
        repro_show_stack(record->stacks.threads, record->stacks.count);
    repro_show_text("build log", record->build_log.bytes, record->build_log.size);
    if (repro_same(failure->symptom, REPRO_SYMPTOM_WRONG_OUTPUT))
        repro_show_text("expected stdout", run->expected_stdout.bytes, run->expected_stdout.size);
}

static void repro_show_outcome(const repro_outcome *outcome)
{
    repro_verdict verdict = repro_verdict_of(outcome);
    const repro_judgement *decisive = &outcome->first[verdict];
    const char *variant = outcome->run->variant, *reason = repro_reason_of(outcome);
    int total = repro_attempts_made(outcome), is_failed_control = outcome->run->is_control && verdict < REPRO_VERDICT_PASSED;
    for (const char *const *condition = outcome->run->setup; condition && *condition; condition++)
        is_failed_control &= !repro_same(repro_answer_for(*condition), "no"); /* it ought to pass only under the set-up */
    repro_say(stdout, "\n%s: %s%s%s\n", variant ? repro_format("Variant '%s'", variant) : "Verdict",
              repro_verdict_names[verdict],
              total > 1 ? repro_format(" (%d of %d attempts)", outcome->attempts[verdict], total) : "",
              is_failed_control ? " -- a control, which ought to pass" : "");
    if (reason)
        repro_say(stdout, "  %s\n", reason);
    if (outcome->device && (!variant || outcome->run->has_own_device))
        repro_say(stdout, "  device: %s\n", repro_device_text(outcome->device));
    for (size_t at = 0; at < outcome->installed.count; at++)
        if (outcome->passed_over[at])
            repro_say(stdout, "  passed over: %s: %s\n", repro_device_text(&outcome->installed.devices[at]),
                      outcome->passed_over[at]);
    if (repro_has_checked_all(outcome))
        repro_say(stdout, "  %s\n", outcome->run->checked_text);
    if (decisive->symptom)
        repro_show_failure(decisive, outcome->run);
    for (int at = 0; at < decisive->record.measurement_count; at++)
        repro_say(stdout, "  step %s: %s\n", decisive->record.measurements[at].step, decisive->record.measurements[at].summary);
    if (decisive->symptom || !variant) {
        repro_show_text("stdout", decisive->record.out.bytes, decisive->record.out.size);
        repro_show_text("stderr", decisive->record.err.bytes, decisive->record.err.size);
    }
    for (const char *const *note = outcome->notes; *note; note++)
        repro_say(stdout, "  note: %s\n", *note);
}

static int repro_has_failed(const repro_outcome *outcome)
{
    return outcome->has_begun && repro_verdict_of(outcome) < REPRO_VERDICT_PASSED;
}

/* Returns what the runs came to, for somebody who has never heard of OpenCL. */
static const char *repro_plain_sentence(const repro_outcome *reported, const repro_outcome *outcomes)
{
    int has_other_failure = 0;
    for (int at = 0; at < repro_the_spec->run_count; at++)
        has_other_failure |= repro_has_failed(&outcomes[at]);
    if (repro_verdict_of(reported) == REPRO_VERDICT_REPRODUCED)
        return "The problem happens on this computer.";
    if (repro_verdict_of(reported) == REPRO_VERDICT_DIFFERENT)
        return "Something went wrong on this computer, but it is not the problem that the test looks for.";
    if (repro_verdict_of(reported) == REPRO_VERDICT_PASSED)
        return has_other_failure ? "The problem did not happen in the main test, but another part of the test failed."
                                 : "The problem did not happen on this computer.";
    if (reported->passed_without_setup)
        return "The problem did not happen on this computer, where something that it needs is off or missing.";
    if (reported->is_clean)
        return "Nothing went wrong this time, but the test cannot tell whether this computer has the problem.";
    if (!reported->device)
        return reported->installed.count ? "The test did not run, because it is made for another graphics card or driver."
                                         : "The test did not run, because it found no graphics driver that it can use.";
    return "The test could not tell whether this computer has the problem.";
}

/* Shows the end of a replay: one plain sentence, and then the details, which may push it off a small window. */
static void repro_show_ending(const repro_outcome *reported, const repro_outcome *outcomes)
{
    const char *sentence = repro_plain_sentence(reported, outcomes);
    if (repro_options.result_path)
        repro_say(stdout, "\n%s\nThat is useful to know, and it is saved in a file for you to send back.\n"
                          "\nThe details that follow are for the developer.\n", sentence);
    else if (!repro_options.in_process)
        repro_say(stdout, "\n%s\n", sentence);
    repro_show_outcome(reported);
    for (const repro_outcome *outcome = outcomes; outcome < outcomes + repro_the_spec->run_count; outcome++)
        if (outcome != reported && outcome->has_begun)
            repro_show_outcome(outcome);
    if (repro_options.result_path)
        repro_say(stdout, "\n%s", sentence);
}

static char *repro_read_answer(void)
{
    repro_text answer = {0};
    char *typed = repro_read_console_line();
    if (typed)
        return repro_trim(typed);
    repro_extend(&answer, 0);
    for (int byte; (byte = getchar()) != EOF && byte != '\n';)
        repro_add(&answer, "%c", byte);
    return repro_trim(answer.bytes);
}

static char *repro_prompt(const char *question)
{
    repro_say(stderr, "%s ", question);
    return repro_lowered(repro_read_answer());
}

/* Returns "yes", "no" or "unknown" for what was typed in lower case, or NULL if it is none of them. */
static const char *repro_setup_answer(const char *typed)
{
    return repro_listed(REPRO_WORDS_FOR_YES, typed) ? "yes" : repro_listed(REPRO_WORDS_FOR_NO, typed) ? "no"
        : repro_listed(REPRO_WORDS_FOR_UNKNOWN, typed) ? "unknown" : NULL;
}

static size_t repro_condition_count(void)
{
    size_t count = 0;
    while (repro_answers.conditions && repro_answers.conditions[count])
        count++;
    return count;
}

static void repro_ask_about_setup(void)
{
    size_t count = repro_condition_count();
    if (repro_answers.setup || !count || !repro_can_ask())
        return;
    repro_answers.setup = repro_zeroed(count * sizeof *repro_answers.setup);
    for (size_t at = 0; at < count; at++) {
        const char *question = repro_format("\n%s", REPRO_SETUP_QUESTION(repro_answers.conditions[at]));
        while ((repro_answers.setup[at] = repro_setup_answer(repro_prompt(question))) == NULL)
            repro_say(stderr, "Please type y, n or ?.\n");
    }
}

/* Takes the driver's release name from the system, or else asks. A script at a terminal is not kept waiting. */
static void repro_find_release_name(const repro_device *target)
{
    enum { PATIENCE_SECONDS = 45 };
    if (!repro_answers.label && strstr(target->platform_vendor, REPRO_AMD_VENDOR))
        repro_answers.label = repro_amd_release(target->board, target->library);
    if (repro_answers.label || !repro_can_ask())
        return;
    repro_say(stderr, "\nThe driver for %s gives its version as %s.\n"
                      "Its control panel or its download may call it something else, such as \"Adrenalin 20.5.1\".\n"
                      "Type that release name if you know it, or just press Enter: ", target->name, target->driver);
    if (repro_double_clicked() || repro_wait_for_typing(PATIENCE_SECONDS))
        repro_answers.label = repro_format("%.200s", repro_read_answer());
    else
        repro_say(stderr, "\nThere was no answer, so the test goes on without one.\n");
}
