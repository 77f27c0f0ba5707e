/* ---- The record: what one attempt saw. It holds facts only, and has the same JSON as clrepro's own. ---- */

typedef struct {
    repro_ending ending;
    int position; /* the operation's number, or REPRO_EXIT */
    uint64_t rounds[REPRO_LOOP_DEPTH + 1];
    cl_int code;
    const repro_mismatch *mismatch;
    const char *subject, *expected, *actual; /* of a wrong answer */
    char got_matches[REPRO_MOST_SIGNATURES];
    const char *signal, *reason;
    long long exit_status;
    double timeout;
    repro_text build_log, out, err;
    int is_output_cut;
    repro_stacks stacks;
    const char *actor;   /* that failed, if the run has threads or callbacks */
    const char *pending; /* where each of those was, as the items of a JSON array */
    const char *pending_text;
    repro_measurement *measurements; /* in the order in which they were judged */
    int measurement_count;
    long long uncalled_callbacks;

    /* What clrepro looks up in the plan by `position`, and what only this program needs. */
    const char *place, *names[2 * REPRO_LOOP_DEPTH + 4]; /* the step's, as STEP gives them */
    const char *call;
    int nth, line, has_launched;
    const char *trouble;  /* what is wrong with the machine, if that can have caused the failure */
    const char *unfilled; /* the finding about a NULL handle that a call had been given by then */
} repro_record;

static int repro_has_position(const repro_record *record)
{
    return record->ending != REPRO_ENDING_COMPLETED && record->ending != REPRO_ENDING_STOPPED
        && record->ending != REPRO_ENDING_UNJUDGED;
}

/* Returns the step's first name, or else its place; NULL if the record is of no step. */
static const char *repro_step_name(const repro_record *record)
{
    return *record->names ? *record->names : record->place;
}

static int repro_allows(const char *const *alternatives, const char *actual)
{
    return !alternatives || repro_listed(alternatives, actual);
}

/* Returns whether all of a signature holds but `message` and `got`. */
static int repro_has_facts_of(const repro_signature *signature, const repro_record *record, const char *symptom, const char *error)
{
    int has_step = !signature->step;
    for (const char *const *name = record->names; *name; name++)
        has_step |= repro_listed(signature->step, *name);
    return has_step && repro_allows(signature->symptom, symptom) && repro_allows(signature->call, record->call)
        && repro_allows(signature->error, error) && repro_allows(signature->signal, record->signal);
}

static void repro_locate(repro_record *record, repro_location *location, int is_in_call)
{
    const char *name = location->names;
    size_t count = 0;
    memset(location->names + sizeof location->names - 2, 0, 2);
    record->position = location->position;
    if (location->position < 0) {
        record->place = record->names[0] = location->position == REPRO_EXIT ? REPRO_EXIT_STEP : NULL;
        return;
    }
    record->place = repro_format("%s", name);
    record->actor = *location->actor ? repro_format("%.95s", location->actor) : NULL;
    if (*name == '#') /* a position in the spec, which no signature can name */
        name += strlen(name) + 1;
    for (; *name && count + 1 < REPRO_COUNT(record->names); name += strlen(name) + 1)
        record->names[count++] = repro_format("%s", name);
    memcpy(record->rounds, location->rounds, REPRO_LOOP_DEPTH * sizeof *record->rounds);
    if (is_in_call && *location->call)
        record->call = repro_format("%.63s", location->call);
    record->nth = location->nth;
    record->line = location->line;
}

/* Fills in a record from what the worker reported before it ended. */
static void repro_record_report(repro_record *record, const repro_report *report, repro_location *location)
{
    record->ending = (unsigned)report->ending < REPRO_ENDING_COUNT ? report->ending : REPRO_ENDING_UNJUDGED;
    record->code = report->code;
    if (record->ending == REPRO_ENDING_UNJUDGED)
        record->reason = repro_format("%s", report->reason);
    if (record->ending == REPRO_ENDING_MISMATCH && *report->subject) {
        record->subject = repro_format("%s", report->subject);
        record->expected = repro_format("%s", report->expected);
        record->actual = repro_format("%s", report->actual);
    } else if (record->ending == REPRO_ENDING_MISMATCH) {
        record->mismatch = repro_duplicate(&report->mismatch, sizeof report->mismatch);
        memcpy(record->got_matches, report->got_matches, sizeof record->got_matches);
    }
    if (repro_has_position(record))
        repro_locate(record, location, 1);
    else if (record->ending == REPRO_ENDING_STOPPED)
        record->position = location->position; /* which says how much output is due */
}

static void repro_json_rounds(repro_text *json, const repro_record *record)
{
    if (!*record->rounds)
        return;
    repro_json(json, "rounds", "[");
    for (const uint64_t *round = record->rounds; *round; round++)
        repro_json(json, NULL, "%llu", (unsigned long long)*round);
    repro_add(json, "]");
}

/* Notes where each thread and callback was. */
static void repro_record_pending(repro_record *record, repro_shared_memory *shared)
{
    static repro_record place;
    repro_text json = {0}, text = {0};
    for (repro_actor *actor = shared->actors; actor < shared->actors + repro_actor_count(); actor++) {
        if (!actor->is_taken || actor->is_standing_by || actor->location.position < 0)
            continue;
        memset(&place, 0, sizeof place);
        repro_locate(&place, &actor->location, !actor->is_host_work);
        const char *name = place.actor ? place.actor : "main thread";
        repro_json(&json, NULL, "{\"position\": %d", place.position);
        repro_json_public(&json, "thread", name);
        repro_json_public(&json, "step", repro_step_name(&place));
        repro_json_public(&json, "place", place.place);
        repro_json_public(&json, "call", place.call);
        repro_json_rounds(&json, &place);
        repro_add(&json, "}");
        repro_add(&text, "  %s: %sat step %s\n", name, place.call ? repro_format("in %s ", place.call) : "", repro_step_name(&place));
    }
    record->pending = json.bytes, record->pending_text = text.bytes;
}

static int repro_compare_measurements(const void *one, const void *other)
{
    return ((const repro_measurement *)one)->turn - ((const repro_measurement *)other)->turn;
}

static void repro_record_measurements(repro_record *record, const repro_shared_memory *shared)
{
    repro_text judged = {0};
    for (const repro_measurement *measured = shared->measurements; measured < shared->measurements + REPRO_MEASUREMENTS; measured++)
        if (measured->turn > 0 && (unsigned)measured->sample_count <= REPRO_COUNT(measured->samples))
            repro_add_bytes(&judged, measured, sizeof *measured), record->measurement_count++;
    if ((record->measurements = (repro_measurement *)judged.bytes) != NULL)
        qsort(judged.bytes, (size_t)record->measurement_count, sizeof *record->measurements, repro_compare_measurements);
}

static void repro_json_measurement(repro_text *json, const char *key, const repro_measurement *measured)
{
    repro_json(json, key, "{\"rounds\": %llu", (unsigned long long)measured->rounds);
    repro_json_public(json, "quantity", *measured->clock ? "time" : "memory");
    repro_json_public(json, "step", measured->step);
    repro_json_public(json, "summary", measured->summary);
    repro_json_public(json, "clock", *measured->clock ? measured->clock : NULL);
    repro_add(json, ", \"value\": %.6g, \"low\": %.6g, \"high\": %.6g", measured->value, measured->low, measured->high);
    if (measured->at_most || !*measured->clock)
        repro_json(json, "at_most", "%.15g", measured->at_most);
    if (*measured->reference) {
        repro_json_public(json, "reference", measured->reference);
        repro_json(json, "ratio", "%.6g", measured->ratio);
    }
    repro_json(json, "samples", "[");
    for (const repro_sample *sample = measured->samples; sample < measured->samples + measured->sample_count; sample++)
        repro_json(json, NULL, *measured->clock ? "[%llu, %.4g]" : "[%llu, %.0f]", (unsigned long long)sample->round, sample->value);
    repro_add(json, "]}");
}

static void repro_json_measurements(repro_text *json, const repro_record *record)
{
    if (!record->measurement_count)
        return;
    repro_json(json, "measurements", "[");
    for (int at = 0; at < record->measurement_count; at++)
        repro_json_measurement(json, NULL, &record->measurements[at]);
    repro_add(json, "]");
}

/* Returns the measurement that ended the attempt, or NULL. */
static const repro_measurement *repro_failed_measurement(const repro_record *record)
{
    int has_failed = record->ending == REPRO_ENDING_LEAK || record->ending == REPRO_ENDING_SLOWDOWN;
    return has_failed && record->measurement_count ? &record->measurements[record->measurement_count - 1] : NULL;
}

/* Fills in a record of a worker that hung or died in an actor. One that had reported did so at its exit. */
static void repro_record_death(repro_record *record, repro_shared_memory *shared, repro_actor *actor, repro_process_end end,
                               int has_hung)
{
    record->ending = has_hung ? REPRO_ENDING_HANG : REPRO_ENDING_CRASH;
    record->signal = end.signal;
    record->exit_status = end.status;
    record->timeout = actor->timeout;
    if (shared->report.is_made)
        actor->location.position = REPRO_EXIT;
    repro_locate(record, &actor->location, !actor->is_host_work);
    if (!shared->report.is_made && repro_the_spec->runs[shared->run].is_concurrent && shared->task == REPRO_RUN_STEPS)
        repro_record_pending(record, shared);
    if (repro_listed(REPRO_SIGNALS_FROM_OUTSIDE, end.signal))
        record->reason = REPRO_ENDED_FROM_OUTSIDE(end.signal);
    else if (has_hung && record->place && !(actor->heartbeat & 1))
        record->reason = REPRO_UNFINISHED(repro_format("host work, at step %s", repro_step_name(record)));
    else if (!record->place && shared->task >= REPRO_RUN_STEPS)
        record->reason = has_hung ? REPRO_UNFINISHED("preparing the data") : REPRO_CRASH_BEFORE_FIRST_CALL;
    if (record->reason)
        record->ending = REPRO_ENDING_UNJUDGED;
}

/* Adds the members that a record and a failure have in common, except the texts. */
static void repro_json_facts(repro_text *json, const repro_record *record)
{
    repro_json_public(json, "call", record->call);
    repro_json_public(json, "signal", record->signal);
    repro_json_rounds(json, record);
    repro_json_public(json, "thread", record->actor);
    if (record->pending)
        repro_json(json, "pending", "[%s]", record->pending);
    if (record->ending == REPRO_ENDING_CRASH && (!record->signal || record->exit_status))
        repro_json(json, "exit_status", "%lld", record->exit_status);
    if (record->ending == REPRO_ENDING_HANG)
        repro_json(json, "timeout", "%.15g", record->timeout);
    repro_json_stacks(json, &record->stacks);
    if (record->subject) {
        repro_json(json, "answer", "{");
        repro_json_string(json, "subject", record->subject);
        repro_json_string(json, "expected", record->expected);
        repro_json_string(json, "actual", record->actual);
        repro_add(json, "}");
    }
    if (record->mismatch)
        repro_json_mismatch(json, "mismatch", record->mismatch);
}

/* Adds the texts of a record whose texts have been scrubbed. */
static void repro_json_texts(repro_text *json, const repro_record *record)
{
    repro_json_scrubbed(json, "build_log", record->build_log);
    repro_json_scrubbed(json, "stdout", record->out);
    repro_json_scrubbed(json, "stderr", record->err);
}

/* Adds a record whose texts have been scrubbed to an open object. */
static void repro_json_record(repro_text *json, const repro_record *record)
{
    repro_json_public(json, "ending", repro_ending_names[record->ending]);
    repro_json(json, "position", repro_has_position(record) ? "%d" : "null", record->position);
    repro_json_public(json, "place", record->place);
    if (record->call)
        repro_json(json, "nth", "%d", record->nth);
    if (record->ending == REPRO_ENDING_ERROR)
        repro_json(json, "code", "%d", (int)record->code);
    repro_json_string(json, "reason", record->reason);
    repro_json_facts(json, record);
    repro_json_measurements(json, record);
    if (record->uncalled_callbacks)
        repro_json(json, "uncalled_callbacks", "%lld", record->uncalled_callbacks);
    repro_json_texts(json, record);
    if (record->is_output_cut)
        repro_json(json, "output_cut", "true");
    repro_json(json, "got", "[");
    for (int signature = 0; signature < REPRO_MOST_SIGNATURES; signature++)
        if (record->got_matches[signature])
            repro_json(json, NULL, "%d", signature);
    repro_add(json, "]");
}

/* Returns why a hang or a crash lacks stacks, or NULL. */
static const char *repro_stacks_note(const repro_record *record)
{
    if (record->stacks.count || record->stacks.note)
        return record->stacks.note;
    if (record->ending != REPRO_ENDING_CRASH)
        return record->ending == REPRO_ENDING_HANG ? "There are no stacks: the wait ended before they were taken." : NULL;
    return !record->signal ? "There are no stacks: the process exited, with no fault to stop it at."
        : "There are no stacks: the process died before they could be taken. That happens when a stack has "
          "overflowed, or when the driver handles the crash itself.";
}

static void repro_free_texts(repro_record *record)
{
    free(record->build_log.bytes);
    free(record->out.bytes);
    free(record->err.bytes);
}
