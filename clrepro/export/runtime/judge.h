/* ---- The judge: from what an attempt saw to a verdict. `clrepro merge` does it again, with more to say. ---- */

/* In the order in which they decide over several attempts. */
typedef enum { REPRO_REPRODUCED, REPRO_DIFFERENT, REPRO_PASSED, REPRO_SKIPPED, REPRO_VERDICTS } repro_verdict;

static const char *const repro_verdict_names[] = {"reproduced", "different", "passed", "skipped"};
static const int repro_exit_statuses[] = {1, 3, 0, 125};

typedef struct {
    repro_verdict verdict;
    const char *reason;               /* why it is skipped */
    const char *symptom, *step, *call; /* of the failure, if there was one */
    const char *error, *signal;
    const char *names[64]; /* the step's place in the spec, then what `observed.step` may call it */
    repro_record_of_attempt seen;
} repro_judgement;

static int repro_compare_lines(const void *one, const void *other)
{
    const repro_text *a = one, *b = other;
    int order = memcmp(a->bytes, b->bytes, a->size < b->size ? a->size : b->size);
    return order ? order : (a->size > b->size) - (a->size < b->size);
}

static repro_text repro_normalised_output(const char *bytes, size_t size, int in_any_order)
{
    repro_text text = {0}, sorted = {0};
    repro_add_bytes(&text, bytes, size);
    repro_replace(&text, "\r\n", "\n");
    repro_replace(&text, "\r", "\n");
    if (!in_any_order)
        return text;
    size_t count = 0, room = 1;
    for (size_t at = 0; at < text.size; at++)
        room += text.bytes[at] == '\n';
    repro_text *lines = repro_zeroed(room * sizeof *lines);
    for (char *at = text.bytes, *end = at + text.size; at < end; at += lines[count++].size + 1) {
        const char *line_end = memchr(at, '\n', (size_t)(end - at));
        lines[count].bytes = at;
        lines[count].size = (size_t)((line_end ? line_end : end) - at);
    }
    qsort(lines, count, sizeof *lines, repro_compare_lines);
    repro_extend(&sorted, 0);
    for (size_t at = 0; at < count; at++) {
        repro_add_bytes(&sorted, lines[at].bytes, lines[at].size);
        repro_add_bytes(&sorted, "\n", 1);
    }
    free(lines);
    free(text.bytes);
    return sorted;
}

static int repro_printed_as_expected(const repro_run *run, const repro_record_of_attempt *seen)
{
    if (!run->expected_stdout)
        return 1;
    repro_text actual = repro_normalised_output(seen->out.bytes, seen->out.size, run->stdout_in_any_order);
    repro_text expected = repro_normalised_output(run->expected_stdout, run->stdout_size, run->stdout_in_any_order);
    int same = !seen->is_cut && !repro_compare_lines(&actual, &expected);
    free(actual.bytes);
    free(expected.bytes);
    return same;
}

static int repro_mentions(repro_text text, const char *message)
{
    repro_text copy = {0};
    repro_add_bytes(&copy, text.bytes, text.size);
    repro_replace(&copy, "\r\n", "\n");
    int found = repro_find(copy.bytes, copy.size, message, strlen(message)) != NULL;
    free(copy.bytes);
    return found;
}

static int repro_allows(const char *const *alternatives, const char *actual)
{
    return !alternatives || repro_listed(alternatives, actual);
}

static int repro_matches(const repro_run *run, int number, const repro_judgement *failed)
{
    const repro_signature *signature = &run->observed[number];
    const repro_record_of_attempt *seen = &failed->seen;
    int has_step = !signature->step, has_message = !signature->message;
    for (const char *const *name = failed->names; *name; name++)
        has_step |= (name > failed->names || **name != '#') && repro_listed(signature->step, *name);
    for (const char *const *message = signature->message; message && *message; message++)
        has_message |= repro_mentions(seen->answer, *message) || repro_mentions(seen->out, *message)
            || repro_mentions(seen->err, *message);
    return has_step && has_message && repro_allows(signature->symptom, failed->symptom)
        && repro_allows(signature->call, failed->call) && repro_allows(signature->error, failed->error)
        && repro_allows(signature->signal, failed->signal)
        && (!signature->has_got || (number < REPRO_MOST_SIGNATURES && seen->notes->got_matches[number]));
}

static void repro_locate_failure(repro_judgement *failed, int has_call)
{
    repro_place_in_run *at = &failed->seen.notes->at;
    const char *name = at->names;
    memset(at->names + sizeof at->names - 2, 0, 2);
    for (size_t count = 0; *name && count + 1 < REPRO_COUNT(failed->names); name += strlen(name) + 1)
        failed->names[count++] = name;
    failed->step = failed->names[failed->names[1] && *failed->names[0] == '#'];
    failed->call = has_call && *at->call ? at->call : NULL;
}

/* Fills in the first failure, if there was one. One at the exit comes before that of a deferred check. */
static repro_judgement repro_failure_of(repro_record_of_attempt seen)
{
    repro_judgement judged = {REPRO_PASSED, .seen = seen};
    repro_notes *notes = seen.notes;
    int has_told = notes->progress != REPRO_UNDER_WAY;
    if (!has_told || (notes->is_exiting && (seen.hung || seen.ending.signal || seen.ending.status))) {
        judged.symptom = seen.hung ? "hang" : "crash";
        judged.signal = seen.ending.signal;
        if (has_told) {
            memset(&notes->at, 0, sizeof notes->at);
            REPRO_COPY(notes->at.names, "exit");
        }
        memset(notes->got_matches, 0, sizeof notes->got_matches);
        repro_locate_failure(&judged, !notes->is_host_work);
    } else if (notes->progress == REPRO_GAVE_UP) {
        judged.reason = notes->reason;
    } else if (notes->progress == REPRO_FAILED) {
        judged.symptom = notes->symptom;
        judged.error = notes->has_code ? repro_error_name(notes->code) : NULL;
        judged.seen.stack[0] = NULL;
        repro_locate_failure(&judged, 1);
    }
    return judged;
}

static char *repro_failure_text(const repro_judgement *failed)
{
    const repro_notes *notes = failed->seen.notes;
    repro_text text = {0};
    repro_add(&text, "%s", failed->symptom);
    if (failed->error || failed->signal)
        repro_add(&text, " (%s)", failed->error ? failed->error : failed->signal);
    else if (repro_same(failed->symptom, "crash"))
        repro_add(&text, " (exit status %#llx)", failed->seen.ending.status);
    else if (repro_same(failed->symptom, "hang"))
        repro_add(&text, " (%g s)", notes->timeout);
    if (failed->call)
        repro_add(&text, " in %s", failed->call);
    if (failed->step)
        repro_add(&text, " at step %s", failed->step);
    return text.bytes;
}

static repro_judgement repro_judge(const repro_run *run, repro_record_of_attempt seen)
{
    repro_judgement judged = repro_failure_of(seen);
    const char *const *from_outside = REPRO_LIST("SIGKILL", "SIGTERM", "SIGINT", "SIGHUP", "SIGQUIT", "SIGXCPU", NULL);
    if (repro_listed(from_outside, judged.signal))
        judged.reason = repro_format("the run was ended by %s, perhaps for lack of memory", judged.signal);
    else if (judged.symptom && !judged.step)
        judged.reason = repro_format("the worker failed before the first call: %s", repro_failure_text(&judged));
    else if (repro_same(judged.symptom, "hang") && !(seen.notes->beat & 1))
        judged.reason = repro_format("host work, at step %s, did not finish", judged.step);
    if (judged.reason) {
        judged.verdict = REPRO_SKIPPED;
        judged.symptom = NULL;
        return judged;
    }
    if (!judged.symptom && seen.notes->progress != REPRO_STOPPED && !repro_printed_as_expected(run, &seen))
        judged.symptom = "wrong-output";
    if (judged.symptom)
        judged.verdict = run->signature_count ? REPRO_DIFFERENT : REPRO_REPRODUCED;
    for (int number = 0; judged.symptom && number < run->signature_count; number++)
        if (repro_matches(run, number, &judged))
            judged.verdict = REPRO_REPRODUCED;
    return judged;
}
