/* ---- The result: on the terminal, and as the file that `clrepro merge` takes ---- */

enum { REPRO_KEPT_TEXT = 1 << 16 };

typedef struct {
    const repro_run *run;
    int has_begun, is_clean, setup_confirmed, attempts[REPRO_VERDICTS];
    const char *reason; /* why it is skipped without an attempt */
    repro_installed installed;
    const char *passed_over[REPRO_MOST_DEVICES], *remarks[REPRO_MOST_DEVICES + 8];
    const repro_device *device;
    const repro_choice *choice;
    repro_judgement first[REPRO_VERDICTS]; /* the first attempt of each verdict stands for the others */
} repro_outcome;

static const repro_judgement *repro_deciding(const repro_outcome *outcome)
{
    int verdict = 0;
    while (verdict < REPRO_SKIPPED && !outcome->attempts[verdict])
        verdict++;
    return &outcome->first[verdict];
}

static repro_verdict repro_verdict_of(const repro_outcome *outcome)
{
    return (repro_verdict)(repro_deciding(outcome) - outcome->first);
}

static int repro_attempts_made(const repro_outcome *outcome)
{
    return outcome->attempts[0] + outcome->attempts[1] + outcome->attempts[2] + outcome->attempts[3];
}

static const char *repro_reason_of(const repro_outcome *outcome)
{
    if (repro_verdict_of(outcome) != REPRO_SKIPPED)
        return NULL;
    return outcome->reason ? outcome->reason : outcome->first[REPRO_SKIPPED].reason;
}

static void repro_remark(repro_outcome *outcome, const char *remark)
{
    size_t count = 0;
    while (outcome->remarks[count])
        count++;
    if (count + 1 < REPRO_COUNT(outcome->remarks) && !repro_listed(outcome->remarks, remark))
        outcome->remarks[count] = remark;
}

/* Long text is cut, but never so that it would be judged differently. */
static void repro_json_evidence(repro_text *json, const char *key, repro_text text, const repro_run *run)
{
    size_t kept = REPRO_KEPT_TEXT + 2 * run->stdout_size;
    repro_text cut = {0};
    repro_add_bytes(&cut, text.bytes, text.size < kept ? text.size : kept);
    for (int at = 0; text.size > kept && at < run->signature_count; at++)
        for (const char *const *message = run->observed[at].message; message && *message; message++)
            if (repro_mentions(text, *message))
                repro_add(&cut, "\n[...] %s", *message);
    if (text.size > kept)
        repro_add(&cut, "\n[... of %llu bytes]\n", (unsigned long long)text.size);
    if (cut.size)
        repro_json_private_bytes(json, key, cut.bytes, cut.size);
    free(cut.bytes);
}

/* The members that a failure and a record have in common. */
static void repro_json_facts(repro_text *json, const repro_judgement *judged, const repro_run *run)
{
    const repro_notes *notes = judged->seen.notes;
    repro_json_string(json, "call", judged->call);
    repro_json_string(json, "signal", judged->signal);
    if (judged->step && *notes->at.rounds) {
        repro_json(json, "rounds", "[");
        for (int depth = 0; depth < REPRO_LOOP_DEPTH && notes->at.rounds[depth]; depth++)
            repro_json(json, NULL, "%llu", (unsigned long long)notes->at.rounds[depth]);
        repro_add(json, "]");
    }
    if (repro_same(judged->symptom, "crash") && (!judged->signal || judged->seen.ending.status))
        repro_json(json, "exit_status", "%lld", judged->seen.ending.status);
    if (repro_same(judged->symptom, "hang"))
        repro_json(json, "timeout", "%.15g", notes->timeout);
    if (*judged->seen.stack)
        repro_json_strings(json, "stack", judged->seen.stack);
    if (repro_same(judged->symptom, "wrong-result") && *notes->subject) {
        repro_json(json, "answer", "{");
        repro_json_string(json, "subject", notes->subject);
        repro_json_string(json, "expected", notes->expected);
        repro_json_private_bytes(json, "actual", notes->actual, strlen(notes->actual));
        repro_add(json, "}");
    } else if (repro_same(judged->symptom, "wrong-result")) {
        repro_json_mismatch(json, "mismatch", &notes->mismatch);
    }
    repro_json_evidence(json, "build_log", judged->seen.answer, run);
    if (run->expected_stdout && repro_printed_as_expected(run, &judged->seen))
        repro_json_bytes(json, "stdout", judged->seen.out.bytes, judged->seen.out.size); /* the spec's own words */
    else
        repro_json_evidence(json, "stdout", judged->seen.out, run);
    repro_json_evidence(json, "stderr", judged->seen.err, run);
}

static void repro_json_failure(repro_text *json, const repro_judgement *failed, const repro_run *run)
{
    repro_json(json, "failure", failed->symptom ? "{" : "null");
    if (!failed->symptom)
        return;
    repro_json_string(json, "symptom", failed->symptom);
    repro_json_string(json, "step", failed->step);
    repro_json_string(json, "error", failed->error);
    repro_json_facts(json, failed, run);
    repro_add(json, "}");
}

static const char *repro_ending_of(const repro_judgement *judged)
{
    if (!judged->symptom || repro_same(judged->symptom, "wrong-output"))
        return judged->seen.notes->progress == REPRO_STOPPED ? "stopped" : "completed";
    return judged->error ? "error" : repro_same(judged->symptom, "wrong-result") ? "mismatch" : judged->symptom;
}

/* What clrepro's own judge needs, for each group of attempts that were not skipped. */
static void repro_json_records(repro_text *json, const repro_outcome *outcome)
{
    repro_json(json, "records", "[");
    for (int verdict = 0; verdict < REPRO_SKIPPED; verdict++) {
        const repro_judgement *judged = &outcome->first[verdict];
        if (!outcome->attempts[verdict])
            continue;
        repro_json(json, NULL, "{\"attempts\": %d", outcome->attempts[verdict]);
        repro_json_string(json, "ending", repro_ending_of(judged));
        repro_json_string(json, "place", judged->names[0]);
        if (judged->call)
            repro_json(json, "nth", "%d", judged->seen.notes->at.nth);
        if (judged->error)
            repro_json(json, "code", "%d", (int)judged->seen.notes->code);
        repro_json_facts(json, judged, outcome->run);
        repro_json(json, "got", "[");
        for (int at = 0; at < REPRO_MOST_SIGNATURES; at++)
            if (judged->seen.notes->got_matches[at])
                repro_json(json, NULL, "%d", at);
        repro_add(json, "]}");
    }
    repro_add(json, "]");
}

static void repro_json_device(repro_text *json, const repro_device *found)
{
    repro_json(json, "device", found ? "{" : "null");
    if (!found)
        return;
    repro_json_string(json, "platform", found->platform);
    repro_json_string(json, "name", found->name);
    repro_json_string(json, "driver", found->driver);
    repro_json_string(json, "platform_vendor", found->platform_vendor);
    repro_json_string(json, "platform_version", found->platform_version);
    repro_json_string(json, "vendor", found->vendor);
    repro_json_string(json, "version", found->version);
    repro_json_string(json, "board", *found->board ? found->board : NULL);
    repro_json_string(json, "type", found->type);
    repro_add(json, "}");
}

static void repro_json_outcome(repro_text *json, const repro_outcome *outcome)
{
    repro_verdict verdict = repro_verdict_of(outcome);
    const repro_judgement *deciding = &outcome->first[verdict];
    repro_json_string(json, "verdict", repro_verdict_names[verdict]);
    repro_json_private(json, "reason", repro_reason_of(outcome));
    repro_json_device(json, outcome->device);
    repro_json_failure(json, deciding, outcome->run);
    if (!deciding->symptom)
        repro_json_evidence(json, "stdout", deciding->seen.out, outcome->run);
    repro_json(json, "attempts", "{\"total\": %d", repro_attempts_made(outcome));
    for (int each = 0; each < REPRO_VERDICTS; each++)
        repro_json(json, repro_verdict_names[each], "%d", outcome->attempts[each]);
    repro_add(json, "}, \"passed_over\": [");
    for (size_t at = 0; at < outcome->installed.count; at++)
        if (outcome->passed_over[at]) {
            repro_json(json, NULL, "{");
            repro_json_string(json, "device", repro_device_text(&outcome->installed.devices[at]));
            repro_json_string(json, "reason", outcome->passed_over[at]);
            repro_add(json, "}");
        }
    repro_add(json, "]");
    repro_json_strings(json, "notes", outcome->remarks);
    if (outcome->choice && outcome->choice->loaded) {
        repro_json(json, "binaries", "{");
        for (const char *const *pair = outcome->choice->loaded; *pair; pair += 2)
            repro_json_string(json, pair[0], pair[1]);
        repro_add(json, "}");
    }
    if (outcome->choice && outcome->choice->from_source)
        repro_json_strings(json, "from_source", outcome->choice->from_source);
    if (outcome->run->setup)
        repro_json(json, "setup_confirmed", outcome->setup_confirmed ? "true" : "false");
    if (outcome->run->is_control)
        repro_json(json, "control", "true");
    repro_json_records(json, outcome);
}

/* The members that no attempt changes. `platforms` is JSON from a worker. */
static char *repro_result_opening(const char *platforms)
{
#define REPRO_SWITCH(name) name,
    static const char *const switches[] = {REPRO_SWITCHES(REPRO_SWITCH)};
    repro_text json = {0};
    time_t now = time(NULL);
    char date[32];
    strftime(date, sizeof date, "%Y-%m-%dT%H:%M:%SZ", gmtime(&now));
    repro_add(&json, "{\"clrepro\": 1");
    repro_json_string(&json, "version", repro_the_spec->version);
    repro_json_string(&json, "bundle", repro_the_spec->bundle);
    repro_json_string(&json, "date", date);
    repro_json(&json, "run", "\"%016llx\"", (unsigned long long)repro_unique_number());
    repro_json(&json, "machine", "{");
    repro_json_host(&json);
    repro_json(&json, "switches", "{");
    for (size_t at = 0; at < REPRO_COUNT(switches); at++)
        repro_json_private(&json, switches[at], repro_getenv(switches[at]));
    repro_add(&json, "}, \"platforms\": [%s]}", platforms);
    return json.bytes;
}

/* Goes to the disk itself, because the next attempt may freeze the machine. */
static void repro_save_result(const char *opening, const repro_outcome *outcomes)
{
    const repro_outcome *main_run = &outcomes[repro_run_number(NULL)];
    repro_text json = {0};
    if (!repro_options.result_path)
        return;
    repro_add(&json, "%s", opening);
    repro_json_outcome(&json, main_run);
    if (main_run->device) {
        repro_json(&json, "driver", "{\"loaded\": \"loader\"");
        repro_json_private(&json, "library", main_run->device->library);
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
