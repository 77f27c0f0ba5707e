/* ---- The judge: from a record to a verdict. `clrepro merge` does it again, with more to say. ---- */

typedef struct {
    repro_verdict verdict;
    const char *symptom, *error; /* of the failure, if there was one */
    repro_record record;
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

static int repro_printed_as_expected(const repro_run *run, const repro_record *record)
{
    if (!run->expected_stdout.bytes)
        return 1;
    repro_text actual = repro_normalised_output(record->out.bytes, record->out.size, run->stdout_in_any_order);
    repro_text expected = repro_normalised_output(run->expected_stdout.bytes, run->expected_stdout.size,
            run->stdout_in_any_order);
    int is_same = !record->is_output_cut && !repro_compare_lines(&actual, &expected);
    free(actual.bytes);
    free(expected.bytes);
    return is_same;
}

static int repro_mentions(repro_text text, const char *message)
{
    repro_text copy = {0};
    repro_add_bytes(&copy, text.bytes, text.size);
    repro_replace(&copy, "\r\n", "\n");
    int is_found = repro_find(copy.bytes, copy.size, message, strlen(message)) != NULL;
    free(copy.bytes);
    return is_found;
}

/* Returns whether the build log or the output has one of a signature's messages, or the signature names none. */
static int repro_has_message(const repro_signature *signature, const repro_record *record)
{
    for (const char *const *message = signature->message; message && *message; message++)
        if (repro_mentions(record->build_log, *message) || repro_mentions(record->out, *message)
            || repro_mentions(record->err, *message))
            return 1;
    return !signature->message;
}

/* Returns whether all of a signature holds but `got`. */
static int repro_has_facts(const repro_signature *signature, const repro_judgement *failure)
{
    const repro_record *record = &failure->record;
    return repro_has_facts_of(signature, record, failure->symptom, failure->error) && repro_has_message(signature, record);
}

static int repro_matches_signature(const repro_run *run, int number, const repro_judgement *failure)
{
    const repro_signature *signature = &run->observed[number];
    return repro_has_facts(signature, failure)
        && (!signature->has_got || (number < REPRO_MOST_SIGNATURES && failure->record.got_matches[number]));
}

/* Returns the symptom of an attempt, or NULL if it did not fail. */
static const char *repro_symptom_of(const repro_run *run, const repro_record *record)
{
    switch (record->ending) {
    case REPRO_ENDING_COMPLETED:
        return repro_printed_as_expected(run, record) ? NULL : REPRO_SYMPTOM_WRONG_OUTPUT;
    case REPRO_ENDING_ERROR:
        return record->code && repro_listed(REPRO_BUILDS, record->call)
                ? REPRO_SYMPTOM_BUILD_FAILURE : REPRO_SYMPTOM_ERROR;
    case REPRO_ENDING_MISMATCH:
        return REPRO_SYMPTOM_WRONG_RESULT;
    case REPRO_ENDING_LEAK:
        return REPRO_SYMPTOM_LEAK;
    case REPRO_ENDING_SLOWDOWN:
        return REPRO_SYMPTOM_SLOWDOWN;
    case REPRO_ENDING_HANG:
        return REPRO_SYMPTOM_HANG;
    case REPRO_ENDING_CRASH:
        return REPRO_SYMPTOM_CRASH;
    default:
        return NULL;
    }
}

/* What a task of this program's own is judged by: any failure counts, and no output is expected. */
static const repro_run repro_plain_run = {0};

static repro_judgement repro_judge(const repro_run *run, repro_record record)
{
    repro_judgement judgement = {REPRO_VERDICT_PASSED, repro_symptom_of(run, &record), NULL, record};
    if (record.ending == REPRO_ENDING_UNJUDGED)
        judgement.verdict = REPRO_VERDICT_SKIPPED;
    if (record.ending == REPRO_ENDING_ERROR)
        judgement.error = repro_error_name(record.code);
    if (judgement.symptom)
        judgement.verdict = run->signature_count ? REPRO_VERDICT_DIFFERENT : REPRO_VERDICT_REPRODUCED;
    for (int number = 0; judgement.symptom && number < run->signature_count; number++)
        if (repro_matches_signature(run, number, &judgement))
            judgement.verdict = REPRO_VERDICT_REPRODUCED;
    return judgement;
}

/* Returns the hang that a reset of the GPU turned into an error or a crash, if that is the spec's bug. */
static repro_record repro_as_hang_before_reset(const repro_run *run, repro_record record, repro_record stall)
{
    stall.out = record.out, stall.err = record.err, stall.has_launched = 1;
    return stall.ending == REPRO_ENDING_HANG && (record.ending == REPRO_ENDING_ERROR || record.ending == REPRO_ENDING_CRASH)
            && repro_judge(run, record).verdict == REPRO_VERDICT_DIFFERENT
            && repro_judge(run, stall).verdict == REPRO_VERDICT_REPRODUCED
        ? stall : record;
}

/* Makes a failure `skipped` if it is one of the refusals that a capture allows. */
static void repro_excuse(repro_judgement *failure, const repro_run *run, const repro_refusal *refusal)
{
    int is_observed = run->signature_count && failure->verdict == REPRO_VERDICT_REPRODUCED;
    for (; failure->symptom && refusal && refusal->reason; refusal++) {
        int is_in_place = !refusal->position_count;
        for (int at = 0; at < refusal->position_count; at++)
            is_in_place |= refusal->positions[at] == failure->record.position;
        if (is_in_place && (refusal->overrules_observed || !is_observed) && repro_has_facts(&refusal->signature, failure)) {
            failure->verdict = REPRO_VERDICT_SKIPPED;
            failure->record.reason = refusal->reason;
            return;
        }
    }
}

/* Returns the text of the first finding that can cause a failure on a correct driver, or NULL. */
static const char *repro_explaining_finding(const repro_choice *choice, const repro_judgement *failure)
{
    const repro_record *record = &failure->record;
    int position = repro_has_position(record) && record->position >= 0 ? record->position : REPRO_NEVER;
    if (record->unfilled)
        return record->unfilled;
    for (const repro_finding *finding = choice->findings; finding && finding->text; finding++)
        if (repro_listed(finding->symptoms, failure->symptom) && finding->first <= position && position <= finding->last
            && (!finding->log_texts || repro_holds_any(record->build_log.bytes, record->build_log.size, finding->log_texts)))
            return finding->text;
    return NULL;
}

/* Judges a record as repro_judge does, but skips a failure that the machine or the spec itself explains. */
static repro_judgement repro_judge_run(const repro_run *run, const repro_choice *choice, repro_record record)
{
    repro_judgement judgement = repro_judge(run, record);
    if (!judgement.symptom)
        return judgement;
    repro_excuse(&judgement, run, choice->allowed_refusals);
    const char *finding = repro_explaining_finding(choice, &judgement);
    if (record.trouble)
        judgement.record.reason = REPRO_MACHINE_EXPLAINS(judgement.symptom, record.trouble);
    else if (finding && judgement.verdict != REPRO_VERDICT_SKIPPED)
        judgement.record.reason = REPRO_SPEC_EXPLAINS(finding, judgement.symptom);
    if (record.trouble || finding)
        judgement.verdict = REPRO_VERDICT_SKIPPED;
    return judgement;
}

/* Returns whether `whole` starts with `part`; or with sorted lines, whether it has all the lines of `part`. */
static int repro_includes_output(repro_text whole, repro_text part, int in_any_order)
{
    if (!in_any_order)
        return part.size <= whole.size && !memcmp(whole.bytes, part.bytes, part.size);
    size_t matched = 0;
    for (size_t at = 0, size; at < whole.size; at += size) {
        size = (size_t)((const char *)memchr(whole.bytes + at, '\n', whole.size - at) - (whole.bytes + at)) + 1;
        if (matched + size <= part.size && !memcmp(whole.bytes + at, part.bytes + matched, size))
            matched += size;
    }
    return matched == part.size;
}

/* Returns whether a run that ended early had by then failed to print what the spec expects. */
static int repro_has_wrong_output_so_far(const repro_run *run, const repro_choice *choice, const repro_record *record)
{
    int has_stopped = record->ending == REPRO_ENDING_STOPPED, any_order = run->stdout_in_any_order;
    int position = record->position == REPRO_EXIT ? REPRO_NEVER : record->position;
    int is_complete = position > choice->all_output_after;
    if (!has_stopped && (!repro_has_position(record) || position <= choice->some_output_after))
        return 0;
    if (repro_printed_as_expected(run, record))
        return 0;
    if (has_stopped && is_complete)
        return 1;
    size_t finished_size = record->out.size; /* in any order, half a line matches nothing */
    while (any_order && finished_size && record->out.bytes[finished_size - 1] != '\n' && record->out.bytes[finished_size - 1] != '\r')
        finished_size--;
    repro_text expected = repro_normalised_output(run->expected_stdout.bytes, run->expected_stdout.size, any_order);
    repro_text actual = repro_normalised_output(record->out.bytes, record->out.size, any_order);
    repro_text finished = repro_normalised_output(record->out.bytes, finished_size, any_order);
    /* The kernels may have more to print, and a driver that fails may add last words of its own. */
    int is_wrong = !(!is_complete && repro_includes_output(expected, finished, any_order))
        && !(!has_stopped && repro_includes_output(actual, expected, any_order));
    free(expected.bytes);
    free(actual.bytes);
    free(finished.bytes);
    return is_wrong;
}

static int repro_is_worse(repro_verdict one, repro_verdict other)
{
    return one != other && one != REPRO_VERDICT_PASSED && (other == REPRO_VERDICT_PASSED || one < other);
}

/* Judges an attempt's ending and the late checks that were due by then, and returns the one that decides.
 * `other_symptom` gets that of a further failure, if there was one. */
static repro_judgement repro_judge_attempt(const repro_run *run, const repro_choice *choice, repro_record record,
                                           repro_record earlier, const char **other_symptom)
{
    repro_judgement judged[3];
    int count = 0, decisive = 0, has_earlier = earlier.ending == REPRO_ENDING_MISMATCH, is_at_exit = record.position == REPRO_EXIT;
    earlier.out = record.out, earlier.err = record.err, earlier.has_launched = record.has_launched;
    if (has_earlier && !is_at_exit)
        judged[count++] = repro_judge_run(run, choice, earlier);
    judged[count++] = repro_judge_run(run, choice, record);
    if (has_earlier && is_at_exit)
        judged[count++] = repro_judge_run(run, choice, earlier);
    if (repro_has_wrong_output_so_far(run, choice, &record)) {
        repro_record printed = {.ending = REPRO_ENDING_COMPLETED, .out = record.out, .err = record.err};
        printed.is_output_cut = record.is_output_cut, printed.has_launched = record.has_launched, printed.unfilled = record.unfilled;
        judged[count++] = repro_judge_run(run, choice, printed);
    }
    for (int at = 1; at < count; at++)
        if (repro_is_worse(judged[at].verdict, judged[decisive].verdict))
            decisive = at;
    for (int at = count - 1; at >= 0; at--)
        if (at != decisive && judged[at].verdict < REPRO_VERDICT_PASSED)
            *other_symptom = judged[at].symptom;
    return judged[decisive];
}
