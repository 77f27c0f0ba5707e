/* ---- The result, as the file that `clrepro merge` takes ---- */

enum { REPRO_EVIDENCE_BYTES = 1 << 16 }; /* of each text in a record, beyond what the spec expects */

#define REPRO_RESULT_START "{\"clrepro\": " REPRO_FORMAT

/* What the person at the machine has said, in an option or when asked. */
static struct {
    const char *label;
    const char *const *conditions; /* the main run's set-up */
    const char **setup;            /* "yes", "no" or "unknown" for each of them; NULL if nobody was asked */
} repro_answers;

static const char *repro_answer_for(const char *condition)
{
    for (int at = 0; repro_answers.setup && repro_answers.conditions[at]; at++)
        if (repro_same(repro_answers.conditions[at], condition))
            return repro_answers.setup[at];
    return NULL;
}

/* How one run went. The first attempt of each verdict stands for the others. */
typedef struct {
    const repro_run *run;
    int has_begun, is_clean, passed_without_setup, attempts[REPRO_VERDICT_COUNT];
    int unfinished_attempt; /* its number, in the result that is saved before it */
    const char *reason; /* why it is skipped, where no attempt says so */
    repro_installed installed;
    const char *passed_over[REPRO_MOST_DEVICES], *notes[REPRO_MOST_DEVICES + 8];
    const repro_device *device;
    const repro_choice *choice;
    repro_judgement first[REPRO_VERDICT_COUNT];
    repro_record published[REPRO_VERDICT_COUNT]; /* their records, with the texts cut and scrubbed */
    int may_have_reset_gpu;
} repro_outcome;

static const repro_judgement *repro_decisive(const repro_outcome *outcome)
{
    int verdict = 0;
    while (verdict < REPRO_VERDICT_SKIPPED && !outcome->attempts[verdict])
        verdict++;
    return &outcome->first[verdict];
}

static repro_verdict repro_verdict_of(const repro_outcome *outcome)
{
    return (repro_verdict)(repro_decisive(outcome) - outcome->first);
}

static int repro_attempts_made(const repro_outcome *outcome)
{
    return outcome->attempts[0] + outcome->attempts[1] + outcome->attempts[2] + outcome->attempts[3];
}

static const char *repro_reason_of(const repro_outcome *outcome)
{
    if (repro_verdict_of(outcome) != REPRO_VERDICT_SKIPPED)
        return NULL;
    return outcome->reason ? outcome->reason : outcome->first[REPRO_VERDICT_SKIPPED].record.reason;
}

static void repro_add_note(repro_outcome *outcome, const char *note)
{
    size_t count = 0;
    while (outcome->notes[count])
        count++;
    if (count + 1 < REPRO_COUNT(outcome->notes) && !repro_listed(outcome->notes, note))
        outcome->notes[count] = note;
}

/* Returns the start of a text, scrubbed. It is cut between words, as the filter would not know half an id. */
static repro_text repro_published_text(repro_text text, size_t limit)
{
    size_t size = text.size < limit ? text.size : limit;
    while (size < text.size && size > limit - REPRO_TEXT_ROOM && !strchr(" \t\n", text.bytes[size]))
        size--;
    repro_text published = repro_scrubbed(text.bytes, size);
    if (size < text.size)
        repro_add(&published, "\n[... of %llu bytes]\n", (unsigned long long)text.size);
    return published;
}

static repro_record repro_published_record(const repro_run *run, repro_record record)
{
    record.build_log = repro_published_text(record.build_log, REPRO_EVIDENCE_BYTES);
    record.out = repro_published_text(record.out, REPRO_EVIDENCE_BYTES + 2 * run->expected_stdout.size);
    record.err = repro_published_text(record.err, REPRO_EVIDENCE_BYTES);
    return record;
}

/* Adds what the judge found in the whole texts, where cutting and scrubbing them has changed that. */
static void repro_json_unfiltered(repro_text *json, const repro_run *run, const repro_record *whole,
                                  const repro_record *published)
{
    int is_as_expected = repro_printed_as_expected(run, whole);
    repro_text lost_messages = {0};
    if (is_as_expected != repro_printed_as_expected(run, published))
        repro_json(json, "stdout_was_as_expected", is_as_expected ? "true" : "false");
    for (int number = 0; number < run->signature_count; number++)
        if (repro_has_message(&run->observed[number], whole) && !repro_has_message(&run->observed[number], published))
            repro_json(&lost_messages, NULL, "%d", number);
    if (lost_messages.size)
        repro_json(json, "lost_messages", "[%s]", lost_messages.bytes);
}

static void repro_json_failure(repro_text *json, const repro_judgement *judgement, const repro_record *published)
{
    repro_json(json, "failure", judgement->symptom ? "{" : "null");
    if (!judgement->symptom)
        return;
    repro_json_public(json, "symptom", judgement->symptom);
    repro_json_public(json, "step", repro_step_name(published));
    repro_json_public(json, "error", judgement->error);
    repro_json_facts(json, published);
    if (repro_failed_measurement(published))
        repro_json_measurement(json, "measurement", repro_failed_measurement(published));
    repro_json_texts(json, published);
    repro_add(json, "}");
}

/* Adds what clrepro's own judge needs, for each group of attempts that were not skipped. */
static void repro_json_records(repro_text *json, const repro_outcome *outcome)
{
    repro_json(json, "records", "[");
    for (int verdict = 0; verdict < REPRO_VERDICT_SKIPPED; verdict++) {
        if (!outcome->attempts[verdict])
            continue;
        repro_json(json, NULL, "{\"attempts\": %d", outcome->attempts[verdict]);
        repro_json_record(json, &outcome->published[verdict]);
        repro_json_unfiltered(json, outcome->run, &outcome->first[verdict].record, &outcome->published[verdict]);
        repro_add(json, "}");
    }
    repro_add(json, "]");
}

/* Returns the device's name for the result. `merge` finds the binaries by it, so where the filter would take
 * it for that of the machine, the spec's own name for the device stands in. */
static const char *repro_published_device_name(const repro_device *target, const repro_choice *choice)
{
    repro_text name = repro_scrubbed(target->name, strlen(target->name));
    if (repro_same(name.bytes, target->name) || !choice || !choice->device)
        return name.bytes;
    name.size = 0;
    repro_add(&name, "%s", choice->device);
    for (const char *const *feature = choice->features; feature && *feature; feature++)
        repro_add(&name, "%s", *feature);
    return name.bytes;
}

static void repro_json_device(repro_text *json, const repro_device *target, const repro_choice *choice)
{
    repro_json(json, "device", target ? "{" : "null");
    if (!target)
        return;
    repro_json_string(json, "platform", target->platform);
    repro_json_public(json, "name", repro_published_device_name(target, choice));
    repro_json_string(json, "driver", target->driver);
    repro_json_string(json, "platform_vendor", target->platform_vendor);
    repro_json_string(json, "platform_version", target->platform_version);
    repro_json_string(json, "vendor", target->vendor);
    repro_json_string(json, "version", target->version);
    repro_json_string(json, "board", *target->board ? target->board : NULL);
    repro_json_public(json, "type", target->type);
    repro_add(json, "}");
}

/* Returns whether the run passed and reached its end, so that it made all its checks. */
static int repro_has_checked_all(const repro_outcome *outcome)
{
    return repro_verdict_of(outcome) == REPRO_VERDICT_PASSED
        && outcome->first[REPRO_VERDICT_PASSED].record.ending != REPRO_ENDING_STOPPED;
}

static void repro_json_setup(repro_text *json, const repro_outcome *outcome)
{
    repro_text answers = {0};
    int is_confirmed = 1;
    for (const char *const *condition = outcome->run->setup; *condition; condition++) {
        is_confirmed &= repro_same(repro_answer_for(*condition), "yes");
        repro_json_public(&answers, *condition, repro_answer_for(*condition));
    }
    repro_json(json, "setup_confirmed", is_confirmed ? "true" : "false");
    if (answers.size)
        repro_json(json, "setup_answers", "{%s}", answers.bytes);
    if (outcome->passed_without_setup)
        repro_json(json, "passed_without_setup", "true");
}

static void repro_json_outcome(repro_text *json, const repro_outcome *outcome)
{
    repro_verdict verdict = repro_verdict_of(outcome);
    repro_json_public(json, "verdict", repro_verdict_names[verdict]);
    repro_json_string(json, "reason", repro_reason_of(outcome));
    repro_json_device(json, outcome->device, outcome->choice);
    repro_json_failure(json, &outcome->first[verdict], &outcome->published[verdict]);
    if (!outcome->first[verdict].symptom)
        repro_json_scrubbed(json, "stdout", outcome->published[verdict].out);
    repro_json(json, "attempts", "{\"total\": %d", repro_attempts_made(outcome));
    for (int at = 0; at < REPRO_VERDICT_COUNT; at++)
        repro_json(json, repro_verdict_names[at], "%d", outcome->attempts[at]);
    repro_add(json, "}, \"passed_over\": [");
    for (size_t at = 0; at < outcome->installed.count; at++)
        if (outcome->passed_over[at]) {
            repro_json(json, NULL, "{");
            repro_json_string(json, "device", repro_device_text(&outcome->installed.devices[at]));
            repro_json_string(json, "reason", outcome->passed_over[at]);
            repro_add(json, "}");
        }
    repro_add(json, "]");
    if (repro_has_checked_all(outcome))
        repro_json(json, "checked", "%s", outcome->run->checked_json);
    repro_json_strings(json, "notes", outcome->notes);
    if (repro_attempts_made(outcome))
        repro_json_public(json, "executor", "exported");
    repro_json_measurements(json, &outcome->published[verdict]);
    if (outcome->choice && outcome->choice->loaded) {
        repro_json(json, "binaries", "{");
        for (const char *const *pair = outcome->choice->loaded; *pair; pair += 2)
            repro_json_public(json, pair[0], pair[1]);
        repro_add(json, "}");
    }
    if (outcome->choice && outcome->choice->from_source)
        repro_json_strings(json, "from_source", outcome->choice->from_source);
    if (outcome->run->setup)
        repro_json_setup(json, outcome);
    if (outcome->run->is_control)
        repro_json(json, "control", "true");
    repro_json_records(json, outcome);
}

/* Adds the machine record. `platforms` is JSON from a worker. */
static void repro_json_machine(repro_text *json, const char *platforms)
{
    repro_json(json, "machine", "{");
    repro_json_host(json);
    repro_json(json, "switches", "{");
    for (const char *const *name = REPRO_RECORDED_SWITCHES; *name; name++)
        repro_json_string(json, *name, repro_getenv(*name));
    repro_add(json, "}, \"platforms\": [%s]}", platforms);
}

/* Returns the start of the result, with the members that no attempt changes. */
static char *repro_result_opening(const char *platforms)
{
    repro_text json = {0};
    time_t now = time(NULL);
    char date[32];
    strftime(date, sizeof date, "%Y-%m-%dT%H:%M:%SZ", gmtime(&now));
    repro_add(&json, REPRO_RESULT_START);
    repro_json_public(&json, "version", repro_the_spec->version);
    repro_json_public(&json, "bundle", repro_the_spec->bundle);
    repro_json_public(&json, "date", date);
    repro_json(&json, "run", "\"%016llx\"", (unsigned long long)repro_unique_number());
    if (repro_answers.label && *repro_answers.label)
        repro_json_string(&json, "label", repro_answers.label);
    repro_json_machine(&json, platforms);
    return json.bytes;
}

/* Writes the result through to the disk, because the next attempt may freeze the machine. */
static void repro_save_result(const char *opening, const repro_outcome *outcomes)
{
    const repro_outcome *main_run = &outcomes[repro_run_number(NULL)];
    repro_text json = {0};
    if (!repro_options.result_path)
        return;
    repro_add(&json, "%s", opening);
    for (const repro_outcome *outcome = outcomes; outcome < outcomes + repro_the_spec->run_count; outcome++)
        if (outcome->unfinished_attempt) {
            repro_json(&json, "unfinished", "{\"attempt\": %d", outcome->unfinished_attempt);
            repro_json_public(&json, "variant", outcome->run->variant);
            repro_add(&json, "}");
        }
    repro_json_outcome(&json, main_run);
    if (main_run->device) {
        repro_json(&json, "driver", "{\"loaded\": \"loader\"");
        repro_json_string(&json, "library", *main_run->device->library ? main_run->device->library : NULL);
        repro_add(&json, "}");
    }
    repro_json(&json, "variants", "{");
    for (const repro_outcome *outcome = outcomes; outcome < outcomes + repro_the_spec->run_count; outcome++)
        if (outcome != main_run && outcome->has_begun) {
            repro_json(&json, outcome->run->variant, "{");
            repro_json_outcome(&json, outcome);
            repro_add(&json, "}");
        }
    repro_add(&json, "}}\n");
    FILE *file = repro_open(repro_options.result_path, "wb");
    if (!file || fwrite(json.bytes, 1, json.size, file) != json.size || fflush(file))
        repro_give_up("cannot write %s: %s", repro_options.result_path, strerror(errno));
    repro_sync(file);
    fclose(file);
    free(json.bytes);
}
