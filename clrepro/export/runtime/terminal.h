/* ---- What the person at the machine reads, and is asked ---- */

static void repro_show_text(const char *heading, const char *bytes, size_t size)
{
    repro_text shown = {0};
    if (!size)
        return;
    repro_add(&shown, "%.*s%s", size < 2000 ? (int)size : 2000, bytes, size > 2000 ? " [...]" : "");
    while (shown.size && strchr("\r\n", shown.bytes[shown.size - 1]))
        shown.bytes[--shown.size] = 0;
    repro_replace(&shown, "\n", "\n    | ");
    repro_say(stdout, "  %s:\n    | %s\n", heading, shown.bytes);
}

static void repro_show_mismatch(const repro_mismatch *found)
{
    repro_type type = repro_type_named(found->type);
    repro_say(stdout, "  %llu of %llu %s values differ:\n", (unsigned long long)found->differing,
              (unsigned long long)found->total, found->type);
    for (const repro_difference *pair = found->first; pair < found->first + found->shown; pair++)
        repro_say(stdout, "    [%llu]%s expected %s, got %s\n", (unsigned long long)pair->index,
                  type.lanes > 1 ? repro_format(".s%x", (unsigned)pair->lane) : "",
                  repro_value_text(pair->expected, type), repro_value_text(pair->actual, type));
}

static void repro_show_failure(const repro_judgement *failed, const repro_run *run)
{
    const repro_notes *notes = failed->seen.notes;
    const char *line = failed->call && notes->at.line ? repro_format(" (repro.c:%d)", notes->at.line) : "";
    repro_say(stdout, "  %s%s\n", repro_failure_text(failed), line);
    if (*notes->subject)
        repro_say(stdout, "  %s: expected %s, got %s\n", notes->subject, notes->expected, notes->actual);
    else if (repro_same(failed->symptom, "wrong-result"))
        repro_show_mismatch(&notes->mismatch);
    for (int at = 0; at < 12 && failed->seen.stack[at]; at++)
        repro_say(stdout, "    %s\n", failed->seen.stack[at]);
    repro_show_text("build log", failed->seen.answer.bytes, failed->seen.answer.size);
    if (repro_same(failed->symptom, "wrong-output"))
        repro_show_text("expected stdout", run->expected_stdout, run->stdout_size);
}

static void repro_show_outcome(const repro_outcome *outcome)
{
    repro_verdict verdict = repro_verdict_of(outcome);
    const repro_judgement *deciding = &outcome->first[verdict];
    const char *variant = outcome->run->variant, *reason = repro_reason_of(outcome);
    int total = repro_attempts_made(outcome);
    repro_say(stdout, "\n%s: %s%s%s\n", variant ? repro_format("Variant '%s'", variant) : "Verdict",
              repro_verdict_names[verdict],
              total > 1 ? repro_format(" (%d of %d attempts)", outcome->attempts[verdict], total) : "",
              outcome->run->is_control && verdict < REPRO_PASSED ? " -- a control, which ought to pass" : "");
    if (reason)
        repro_say(stdout, "  %s\n", reason);
    if (outcome->device && (!variant || outcome->run->has_own_device))
        repro_say(stdout, "  device: %s\n", repro_device_text(outcome->device));
    for (size_t at = 0; at < outcome->installed.count; at++)
        if (outcome->passed_over[at])
            repro_say(stdout, "  passed over: %s: %s\n", repro_device_text(&outcome->installed.devices[at]),
                      outcome->passed_over[at]);
    if (deciding->symptom)
        repro_show_failure(deciding, outcome->run);
    if (deciding->symptom || !variant) {
        repro_show_text("stdout", deciding->seen.out.bytes, deciding->seen.out.size);
        repro_show_text("stderr", deciding->seen.err.bytes, deciding->seen.err.size);
    }
    for (const char *const *remark = outcome->remarks; *remark; remark++)
        repro_say(stdout, "  note: %s\n", *remark);
}

static char *repro_prompt(const char *question)
{
    static char answer[256];
    repro_say(stderr, "%s ", question);
    return repro_lowered(fgets(answer, sizeof answer, stdin) ? repro_trim(answer) : "");
}

static int repro_ask_about_setup(const char *const *conditions)
{
    int holds = repro_can_ask();
    for (; holds && conditions && *conditions; conditions++)
        holds = *repro_prompt(repro_format("Is this so on this machine: %s? [y/N]", *conditions)) == 'y';
    return holds;
}
