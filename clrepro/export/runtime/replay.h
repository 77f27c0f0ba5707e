/* ---- A replay: for each run, a device, its attempts and their verdict ---- */

/* Returns why the run's `env` may not be set, or NULL if it may. */
static const char *repro_refused_env(const repro_run *run)
{
    repro_text names = {0}, flags = {0};
    for (const repro_variable *variable = run->env; variable && variable->name; variable++)
        if (!repro_listed(REPRO_DRIVER_SWITCHES, variable->name)
                && !repro_listed(repro_options.allowed_env, variable->name)) {
            repro_add_item(&names, ", ", variable->name);
            repro_add_item(&flags, " ", repro_format("--allow-env %s", variable->name));
        }
    return names.size ? REPRO_ENV_REFUSED(flags.bytes, names.bytes) : NULL;
}

static int repro_same_variables(const repro_variable *one, const repro_variable *other)
{
    if (!one || !other)
        return one == other;
    while (repro_same(one->name, other->name) && repro_same(one->value, other->value))
        one++, other++;
    return !one->name && !other->name;
}

/* Lists the devices, which a run's `env` may change. Returns why there are none, or NULL. */
static const char *repro_find_installed(repro_outcome *outcome, int in_process)
{
    static const repro_run *listed_for;
    static repro_task_result listing;
    static repro_judgement judgement;
    while (!listed_for || !repro_same_variables(listed_for->env, outcome->run->env)) {
        listing = repro_perform(REPRO_LIST_DEVICES, listed_for = outcome->run, NULL, NULL, in_process);
        judgement = repro_judge(&repro_plain_run, listing.record);
        unsigned faulty = (unsigned)listing.asking_platform - 1;
        if (judgement.symptom && faulty < REPRO_MOST_PLATFORMS && !(repro_left_out >> faulty & 1)) {
            repro_add_note(outcome, repro_format("Platform %u is left out after a %s.", faulty, judgement.symptom));
            repro_left_out |= UINT64_C(1) << faulty;
            listed_for = NULL;
        }
    }
    if (judgement.symptom)
        return repro_format("a driver failed while it was being loaded: %s", repro_failure_summary(&judgement));
    outcome->installed.devices = (repro_device *)listing.answer.bytes;
    outcome->installed.count = listing.answer.size / sizeof(repro_device);
    repro_text deviceless = repro_read_file(repro_in_scratch("deviceless"), REPRO_TEXT_ROOM);
    if (!outcome->installed.count && deviceless.size)
        return repro_format("no OpenCL device was found: %s", deviceless.bytes);
    if (!listing.record.reason && !outcome->installed.count)
        return "no OpenCL device was found on this machine. OpenCL comes with the graphics driver";
    return listing.record.reason;
}

static const char *repro_choose_main_device(repro_outcome *outcome)
{
    const repro_selector *wanted = repro_options.replaces_device ? &repro_options.device : &outcome->run->device;
    outcome->device = repro_select(wanted, outcome->run, outcome->installed, outcome->passed_over);
    for (size_t at = 0; outcome->device && at < outcome->installed.count; at++) {
        const repro_device *other = &outcome->installed.devices[at];
        if (!outcome->passed_over[at] && other != outcome->device)
            repro_add_note(outcome, repro_format("The selector also accepts %s. Use --device to pick.",
                    repro_device_text(other)));
    }
    return outcome->device ? NULL : "no device here suits the spec";
}

/* A variant stays on the main run's device, unless a selector of its own refuses that one. */
static const char *repro_choose_variant_device(repro_outcome *outcome, const repro_device *of_main_run)
{
    const repro_run *run = outcome->run;
    const repro_selector any = {0}, *wanted = run->has_own_device ? &run->device : &any;
    const char *reasons[REPRO_MOST_DEVICES];
    const repro_device *preferred = repro_select(wanted, run, outcome->installed, reasons);
    const repro_device *same = repro_same_device(of_main_run, outcome->installed);
    const char *refusal = same ? reasons[same - outcome->installed.devices] : REPRO_ENV_HIDES_DEVICE;
    outcome->device = !refusal ? same : run->has_own_device ? preferred : NULL;
    if (outcome->device || !run->has_own_device)
        return outcome->device ? NULL : refusal;
    memcpy(outcome->passed_over, reasons, outcome->installed.count * sizeof *reasons);
    return "no device here suits the variant";
}

static const char *repro_choose_binaries(repro_outcome *outcome)
{
    int likeness = repro_likeness(&outcome->run->captured_on, outcome->device);
    const repro_choice *choice = repro_choice_for(outcome->run->choices, outcome->device->name, likeness);
    repro_text text = {0};
    if (choice->refusal && !(choice->source_stands_in && repro_options.allows_source)) {
        repro_add(&text, "%s", choice->refusal);
        repro_replace(&text, "\1", outcome->device->name);
        return text.bytes;
    }
    outcome->choice = choice;
    repro_add_lacking(&text, choice->needs, outcome->device);
    return text.size ? repro_format("it needs %s", text.bytes) : NULL;
}

/* Chooses a run's device and binaries. Returns why there can be no attempt, or NULL. */
static const char *repro_prepare(repro_outcome *outcome, const repro_outcome *main_run, int in_process)
{
    const char *obstacle = repro_refused_env(outcome->run);
    if (!obstacle)
        obstacle = repro_find_installed(outcome, in_process);
    if (!obstacle)
        obstacle = outcome == main_run ? repro_choose_main_device(outcome)
                : repro_choose_variant_device(outcome, main_run->device);
    return obstacle ? obstacle : repro_choose_binaries(outcome);
}

/* Makes the verdict `skipped`, and every attempt's with it. */
static void repro_withdraw(repro_outcome *outcome, const char *reason)
{
    int total = repro_attempts_made(outcome);
    outcome->first[REPRO_VERDICT_SKIPPED] = *repro_decisive(outcome);
    outcome->published[REPRO_VERDICT_SKIPPED] = outcome->published[repro_verdict_of(outcome)];
    memset(outcome->attempts, 0, sizeof outcome->attempts);
    outcome->attempts[REPRO_VERDICT_SKIPPED] = total;
    outcome->reason = reason;
}

/* Tries a trivial kernel after a failure, as a driver that can run nothing fails in ways that look like the bug. */
static void repro_check_installation(repro_outcome *outcome)
{
    const repro_judgement *failure = repro_decisive(outcome);
    int has_launched = failure->record.has_launched;
    if (repro_verdict_of(outcome) >= REPRO_VERDICT_PASSED || outcome->attempts[REPRO_VERDICT_PASSED]
            || !repro_has_item(outcome->device->abilities, "compiler"))
        return;
    if (!has_launched && !repro_same(failure->symptom, REPRO_SYMPTOM_BUILD_FAILURE))
        return;
    repro_record record = repro_perform(REPRO_TRY_TRIVIAL_KERNEL, outcome->run, outcome->device, NULL, 0).record;
    const char *symptom = repro_judge(&repro_plain_run, record).symptom;
    int is_in_build = repro_same(symptom, REPRO_SYMPTOM_BUILD_FAILURE);
    if (record.reason)
        repro_add_note(outcome, REPRO_DEVICE_WEDGED(record.reason));
    if (!symptom || (!has_launched && !is_in_build)) /* a driver that cannot launch may still have the compiler's bug */
        return;
    const char *cure = is_in_build                                            ? REPRO_CURE_FOR_COMPILER
        : repro_same(outcome->device->platform, "Portable Computing Language") ? REPRO_CURE_FOR_POCL
                                                                               : REPRO_CURE_FOR_DRIVER;
    if (failure->record.ending == REPRO_ENDING_HANG || outcome->may_have_reset_gpu)
        repro_add_note(outcome, REPRO_DEVICE_WEDGED(symptom));
    else
        repro_withdraw(outcome, REPRO_TRIVIAL_KERNEL_FAILS(record.trouble ? record.trouble : cure, symptom));
}

/* Withholds a pass while a condition that the bug needs may be absent. */
static void repro_apply_setup(repro_outcome *outcome)
{
    repro_text unconfirmed = {0}, absent = {0};
    int is_answered = 1;
    for (const char *const *condition = outcome->run->setup; condition && *condition; condition++) {
        const char *answer = repro_answer_for(*condition);
        is_answered &= answer != NULL;
        if (!repro_same(answer, "yes"))
            repro_add_item(&unconfirmed, "; ", *condition);
        if (repro_same(answer, "no"))
            repro_add_item(&absent, "; ", *condition);
    }
    if (!unconfirmed.size || repro_verdict_of(outcome) != REPRO_VERDICT_PASSED)
        return;
    outcome->passed_without_setup = absent.size != 0;
    repro_withdraw(outcome, absent.size ? REPRO_SETUP_ABSENT(absent.bytes)
        : is_answered ? REPRO_SETUP_UNKNOWN(unconfirmed.bytes)
        : repro_format("%s%s", REPRO_SETUP_UNCONFIRMED(unconfirmed.bytes),
                       outcome->run->variant ? "" : REPRO_HOW_TO_CONFIRM_SETUP));
}

/* The attempt that is being made, if there is one. */
static struct {
    const char *opening;
    const repro_outcome *outcomes, *outcome;
} repro_current;

/* Saves the result as it stands if the current attempt never ends. The attempts before it make no pass. */
static void repro_save_unfinished(int is_interrupted)
{
    const repro_run *run = repro_current.outcome->run;
    int attempt = repro_attempts_made(repro_current.outcome) + 1;
    repro_outcome *outcomes = repro_duplicate(repro_current.outcomes, (size_t)repro_the_spec->run_count * sizeof *outcomes);
    repro_outcome *outcome = &outcomes[repro_run_number(run->variant)], *main_run = &outcomes[repro_run_number(NULL)];
    const char *reason = REPRO_ATTEMPT_UNFINISHED(repro_format("attempt %d", attempt),
            is_interrupted ? "the program was interrupted" : REPRO_MAY_HAVE_FROZEN,
            run->variant ? repro_format("variant '%s'", run->variant) : "the main run");
    if (repro_verdict_of(outcome) >= REPRO_VERDICT_PASSED)
        repro_withdraw(outcome, reason);
    if (!main_run->has_begun && !main_run->reason)
        main_run->reason = reason;
    outcome->unfinished_attempt = is_interrupted ? 0 : attempt;
    repro_save_result(repro_current.opening, outcomes);
    free(outcomes);
}

/* Runs at the exit, so that Ctrl+C or a closed window is not taken for a frozen machine. */
static void repro_save_interruption(void)
{
    if (repro_interruption && repro_current.outcome)
        repro_save_unfinished(1);
}

/* Returns why the values that a run expects of another are missing, or NULL if they are there. */
static const char *repro_missing_values(const repro_run *run, const repro_outcome *outcomes)
{
    for (const char *const *name = run->takes_values_from; name && *name; name++)
        if (!outcomes[repro_run_number(*name)].is_clean)
            return REPRO_REFERENCE_FAILED(*name);
    return NULL;
}

static void repro_attempt(repro_outcome *outcome, int in_process)
{
    const repro_run *run = outcome->run;
    repro_task_result result = repro_attempt_steps(run, outcome->device, outcome->choice, in_process);
    if (result.may_have_reset_gpu && !outcome->may_have_reset_gpu++)
        repro_add_note(outcome, REPRO_GPU_MAY_HAVE_RESET);
    result.record = repro_as_hang_before_reset(run, result.record, result.stall);
    const char *other_symptom = NULL;
    repro_judgement judgement = repro_judge_attempt(run, outcome->choice, result.record, result.earlier, &other_symptom);
    if (other_symptom)
        repro_add_note(outcome, REPRO_ALSO_FAILED(other_symptom));
    if (judgement.symptom && repro_stacks_note(&judgement.record) && !outcome->attempts[judgement.verdict])
        repro_add_note(outcome, repro_stacks_note(&judgement.record));
    if (result.record.uncalled_callbacks)
        repro_add_note(outcome, REPRO_CALLBACK_NEVER_RAN);
    if (result.has_survived_kill)
        repro_add_note(outcome, "Afterwards, the worker would not die; the GPU may need a reset.");
    if (outcome->attempts[judgement.verdict]++) {
        repro_free_texts(&result.record);
    } else {
        outcome->first[judgement.verdict] = judgement;
        outcome->published[judgement.verdict] = repro_published_record(run, judgement.record);
    }
}

static int repro_gives_values_to(const repro_run *source, const repro_run *run)
{
    for (const char *const *name = run->takes_values_from; name && *name; name++)
        if (repro_same(*name, source->variant)
                || repro_gives_values_to(source, &repro_the_spec->runs[repro_run_number(*name)]))
            return 1;
    return 0;
}

static void repro_replay_run(repro_outcome *outcome, repro_outcome *outcomes, int in_process)
{
    repro_outcome *main_run = &outcomes[repro_run_number(NULL)];
    int attempts = repro_options.in_process ? 1
            : repro_options.attempts ? repro_options.attempts : outcome->run->attempts;
    outcome->has_begun = 1;
    if (!outcome->reason)
        outcome->reason = repro_missing_values(outcome->run, outcomes);
    for (int made = 0; made < attempts && !outcome->reason; made++) {
        repro_current.outcome = outcome;
        repro_save_unfinished(0);
        repro_attempt(outcome, in_process);
    }
    outcome->is_clean = outcome->attempts[REPRO_VERDICT_PASSED] == attempts;
    repro_check_installation(outcome);
    if (outcome->run->vacuity && repro_verdict_of(outcome) == REPRO_VERDICT_PASSED)
        repro_withdraw(outcome, REPRO_CANNOT_SHOW_BUG(outcome->run->vacuity));
    const repro_selector *captured_on = &outcome->run->captured_on;
    if (outcome == main_run && outcome->run->signature_count && repro_verdict_of(outcome) == REPRO_VERDICT_PASSED
            && captured_on->name && repro_likeness(captured_on, outcome->device) < REPRO_SAME_DEVICE)
        repro_add_note(outcome, REPRO_PASSED_ELSEWHERE(captured_on->name));
    repro_apply_setup(outcome);
}

/* Replays every run, saves and shows the result, and returns the exit status. */
static int repro_replay(void)
{
    int count = repro_the_spec->run_count, in_process = repro_options.in_process;
    repro_outcome *outcomes = repro_zeroed((size_t)count * sizeof *outcomes);
    repro_outcome *main_run = &outcomes[repro_run_number(NULL)];
    repro_outcome *reported = &outcomes[repro_run_number(repro_options.variant_in_process)];
    repro_current.outcomes = outcomes;
    atexit(repro_save_interruption);
    for (int at = 0; at < count; at++)
        outcomes[at].run = &repro_the_spec->runs[at];

    main_run->reason = repro_prepare(main_run, main_run, in_process && main_run == reported);
    if (main_run->device)
        repro_ask_about_setup();
    if (main_run->device && repro_options.result_path)
        repro_find_release_name(main_run->device);
    if (repro_options.result_path) {
        const repro_run *with_env = repro_refused_env(main_run->run) ? NULL : main_run->run;
        repro_current.opening = repro_result_opening(repro_perform(REPRO_DESCRIBE_MACHINE, with_env, NULL, NULL, 0).answer.bytes);
    }
    for (repro_outcome *outcome = outcomes; main_run->device && outcome < outcomes + count; outcome++) {
        if (in_process && outcome != reported && !repro_gives_values_to(outcome->run, reported->run))
            continue;
        if (outcome != main_run)
            outcome->reason = repro_prepare(outcome, main_run, 0);
        repro_replay_run(outcome, outcomes, in_process && outcome == reported);
    }
    repro_current.outcome = NULL;
    repro_save_result(repro_current.opening, outcomes);
    reported = main_run->device ? reported : main_run;
    repro_show_ending(reported, outcomes);
    return repro_exit_statuses[repro_verdict_of(reported)];
}
