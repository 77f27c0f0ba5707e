/* ---- A replay: for each run, a device, its attempts and their verdict ---- */

static const char *repro_unallowed_variable(const repro_run *run)
{
    for (const repro_variable *each = run->env; each && each->name; each++)
        if (!each->is_driver_switch && !repro_listed(repro_options.allowed_env, each->name))
            return repro_format("the spec sets %s, which is no known driver switch; --allow-env %s lets it",
                                each->name, each->name);
    return NULL;
}

static int repro_same_variables(const repro_variable *one, const repro_variable *other)
{
    if (!one || !other)
        return one == other;
    while (repro_same(one->name, other->name) && repro_same(one->value, other->value))
        one++, other++;
    return !one->name && !other->name;
}

/* Returns why there are none. A run's `env` may change what is listed. */
static const char *repro_find_installed(repro_outcome *outcome, int here)
{
    static const repro_run *listed_for;
    static repro_judgement listing;
    while (!listed_for || !repro_same_variables(listed_for->env, outcome->run->env)) {
        listing = repro_failure_of(repro_perform(REPRO_LIST_DEVICES, listed_for = outcome->run, NULL, 0, here));
        unsigned faulty = (unsigned)listing.seen.notes->asking_platform - 1;
        if (listing.symptom && faulty < REPRO_MOST_PLATFORMS && !(repro_left_out >> faulty & 1)) {
            repro_remark(outcome, repro_format("Platform %u is left out after a %s.", faulty, listing.symptom));
            repro_left_out |= UINT64_C(1) << faulty;
            listed_for = NULL;
        }
    }
    if (listing.symptom)
        return repro_format("a driver failed while it was being loaded: %s", repro_failure_text(&listing));
    outcome->installed.devices = (repro_device *)listing.seen.answer.bytes;
    outcome->installed.count = listing.seen.answer.size / sizeof(repro_device);
    if (!listing.reason && !outcome->installed.count)
        return "no OpenCL device was found on this machine. OpenCL comes with the graphics driver";
    return listing.reason;
}

static const char *repro_choose_main_device(repro_outcome *outcome)
{
    const repro_selector *wanted = repro_options.replaces_device ? &repro_options.device : &outcome->run->device;
    outcome->device = repro_select(wanted, &outcome->run->requires, outcome->installed, outcome->passed_over);
    for (size_t at = 0; outcome->device && at < outcome->installed.count; at++) {
        const repro_device *other = &outcome->installed.devices[at];
        if (!outcome->passed_over[at] && other != outcome->device)
            repro_remark(outcome, repro_format("The selector also accepts %s. Use --device to pick.", repro_device_text(other)));
    }
    return outcome->device ? NULL : "no device here suits the spec";
}

/* A variant stays on the main run's device, unless a selector of its own refuses that one. */
static const char *repro_choose_variant_device(repro_outcome *outcome, const repro_device *of_main_run)
{
    const repro_run *run = outcome->run;
    const repro_selector any = {0}, *wanted = run->has_own_device ? &run->device : &any;
    const char *reasons[REPRO_MOST_DEVICES];
    const repro_device *preferred = repro_select(wanted, &run->requires, outcome->installed, reasons);
    const repro_device *same = repro_same_device(of_main_run, outcome->installed);
    const char *refusal = same ? reasons[same - outcome->installed.devices] : "its env hides the main run's device";
    outcome->device = !refusal ? same : run->has_own_device ? preferred : NULL;
    if (outcome->device || !run->has_own_device)
        return outcome->device ? NULL : refusal;
    memcpy(outcome->passed_over, reasons, outcome->installed.count * sizeof *reasons);
    return "no device here suits the variant";
}

static const char *repro_choose_binaries(repro_outcome *outcome)
{
    const repro_choice *choice = repro_choice_for(outcome->run->choices, outcome->device->name);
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

/* Returns why there can be no attempt. */
static const char *repro_prepare(repro_outcome *outcome, const repro_outcome *main_run, int here)
{
    const char *obstacle = repro_unallowed_variable(outcome->run);
    if (!obstacle)
        obstacle = repro_find_installed(outcome, here);
    if (!obstacle)
        obstacle = outcome == main_run ? repro_choose_main_device(outcome) : repro_choose_variant_device(outcome, main_run->device);
    return obstacle ? obstacle : repro_choose_binaries(outcome);
}

/* Makes the verdict `skipped`, and every attempt's with it. */
static void repro_withdraw(repro_outcome *outcome, const char *reason)
{
    int total = repro_attempts_made(outcome);
    outcome->first[REPRO_SKIPPED] = *repro_deciding(outcome);
    memset(outcome->attempts, 0, sizeof outcome->attempts);
    outcome->attempts[REPRO_SKIPPED] = total;
    outcome->reason = reason;
}

/* A driver that cannot build or run any kernel fails in ways that look like the bug. */
static void repro_doubt_installation(repro_outcome *outcome)
{
    const repro_judgement *failed = repro_deciding(outcome);
    if (!failed->symptom || outcome->attempts[REPRO_PASSED] || !repro_has(outcome->device->abilities, "compiler"))
        return;
    int has_launched = failed->seen.notes->has_launched;
    if (!has_launched && !repro_same(failed->symptom, "build-failure"))
        return;
    repro_judgement trivial = repro_failure_of(repro_perform(REPRO_TRY_TRIVIAL_KERNEL, outcome->run, outcome->device, 0, 0));
    if (trivial.symptom && !has_launched && !repro_same(trivial.symptom, "build-failure"))
        return; /* a driver that cannot launch may still have the compiler's bug */
    const char *how = trivial.symptom ? trivial.symptom : trivial.reason;
    const char *cure = repro_same(how, "build-failure") ? "its compiler does not work here; update or reinstall the driver"
        : repro_same(outcome->device->platform, "Portable Computing Language")
        ? "PoCL needs ld and the C development files (on Debian: apt install binutils libc6-dev gcc)"
        : "repair or reinstall the driver";
    if (how && (repro_same(failed->symptom, "hang") || !trivial.step))
        repro_remark(outcome, repro_format("Afterwards even a trivial kernel did not run (%s): the device may be wedged.", how));
    else if (how)
        repro_withdraw(outcome, repro_format("even a trivial kernel fails on this driver (%s): %s", how, cure));
}

/* A clean run proves nothing while a condition that the bug needs may be absent. */
static void repro_apply_setup(repro_outcome *outcome, const char *const *confirmed)
{
    repro_text doubtful = {0};
    for (const char *const *condition = outcome->run->setup; condition && *condition; condition++)
        if (!repro_listed(confirmed, *condition))
            repro_add_item(&doubtful, "; ", *condition);
    outcome->setup_confirmed = !doubtful.size;
    if (doubtful.size && repro_verdict_of(outcome) == REPRO_PASSED)
        repro_withdraw(outcome, repro_format("the run was clean, but nobody has confirmed the set-up: %s%s", doubtful.bytes,
                                             outcome->run->variant ? "" : "; if it holds, pass --confirm-setup"));
}

static const char *repro_missing_values(const repro_run *run, const repro_outcome *outcomes)
{
    for (const char *const *name = run->takes_values_from; name && *name; name++)
        if (!outcomes[repro_run_number(*name)].is_clean)
            return repro_format("variant '%s' gives the expected values, and its run did not pass", *name);
    return NULL;
}

static void repro_attempt(repro_outcome *outcome, int here)
{
    const repro_run *run = outcome->run;
    const char *values = repro_format("%s/values-%d", repro_scratch, repro_run_number(run->variant));
    repro_remove_tree(values);
    repro_make_folder(values);
    repro_record_of_attempt seen = repro_perform(REPRO_RUN_STEPS, run, outcome->device, outcome->choice->binaries, here);
    repro_judgement judged = repro_judge(run, seen);
    if (seen.survived)
        repro_remark(outcome, "Afterwards, the worker would not die; the GPU may need a reset.");
    if (outcome->attempts[judged.verdict]++)
        repro_forget(&seen);
    else
        outcome->first[judged.verdict] = judged;
}

static int repro_gives_values_to(const repro_run *source, const repro_run *run)
{
    for (const char *const *name = run->takes_values_from; name && *name; name++)
        if (repro_same(*name, source->variant) || repro_gives_values_to(source, &repro_the_spec->runs[repro_run_number(*name)]))
            return 1;
    return 0;
}

static void repro_replay_run(repro_outcome *outcome, repro_outcome *outcomes, const char *opening, int here)
{
    repro_outcome *main_run = &outcomes[repro_run_number(NULL)];
    int attempts = repro_options.in_process ? 1 : repro_options.attempts ? repro_options.attempts : outcome->run->attempts;
    outcome->has_begun = 1;
    if (!outcome->reason)
        outcome->reason = repro_missing_values(outcome->run, outcomes);
    for (int made = 0; made < attempts && !outcome->reason; made++) {
        const char *earlier = main_run->reason;
        const char *began = repro_format("attempt %d of %s began and never finished: the machine may have frozen", made + 1,
                                         outcome == main_run ? "the main run" : repro_format("variant '%s'", outcome->run->variant));
        outcome->reason = began;
        main_run->reason = earlier ? earlier : began;
        repro_save_result(opening, outcomes);
        main_run->reason = earlier;
        outcome->reason = NULL;
        repro_attempt(outcome, here);
    }
    outcome->is_clean = outcome->attempts[REPRO_PASSED] == attempts;
    repro_doubt_installation(outcome);
    repro_apply_setup(outcome, repro_options.confirms_setup ? main_run->run->setup : NULL);
}

/* Returns the exit status. */
static int repro_replay(void)
{
    int count = repro_the_spec->run_count, in_process = repro_options.in_process;
    repro_outcome *outcomes = repro_zeroed((size_t)count * sizeof *outcomes);
    repro_outcome *main_run = &outcomes[repro_run_number(NULL)];
    repro_outcome *deciding = &outcomes[repro_run_number(repro_options.variant_in_process)];
    const char *opening = NULL;
    for (int at = 0; at < count; at++)
        outcomes[at].run = &repro_the_spec->runs[at];

    main_run->reason = repro_prepare(main_run, main_run, in_process && main_run == deciding);
    if (main_run->device && !repro_options.confirms_setup)
        repro_options.confirms_setup = repro_ask_about_setup(main_run->run->setup);
    if (repro_options.result_path) {
        const repro_run *with_env = repro_unallowed_variable(main_run->run) ? NULL : main_run->run;
        opening = repro_result_opening(repro_perform(REPRO_DESCRIBE_MACHINE, with_env, NULL, 0, 0).answer.bytes);
    }
    for (repro_outcome *each = outcomes; main_run->device && each < outcomes + count; each++) {
        if (in_process && each != deciding && !repro_gives_values_to(each->run, deciding->run))
            continue;
        if (each != main_run)
            each->reason = repro_prepare(each, main_run, 0);
        repro_replay_run(each, outcomes, opening, in_process && each == deciding);
    }
    repro_save_result(opening, outcomes);
    deciding = main_run->device ? deciding : main_run;
    repro_show_outcome(deciding);
    for (repro_outcome *each = outcomes; each < outcomes + count; each++)
        if (each != deciding && each->has_begun)
            repro_show_outcome(each);
    return repro_exit_statuses[repro_verdict_of(deciding)];
}
