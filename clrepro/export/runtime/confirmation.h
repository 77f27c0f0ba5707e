/* ---- One attempt at a run's steps. It takes several workers where a time is too short to trust once. ---- */

/* Has a worker run the steps, after forgetting the values that an earlier one recorded. */
static repro_task_result repro_perform_steps(const repro_run *run, const repro_device *target, const repro_choice *choice,
                                             int in_process)
{
    const char *values = repro_format("%s/values-%d", repro_scratch, repro_run_number(run->variant));
    repro_remove_tree(values);
    repro_make_folder(values);
    for (const repro_recording *file = repro_recordings; !in_process && file; file = file->next)
        if (file->variant == run->variant || repro_same(file->variant, run->variant))
            repro_write_file(file->path, "wb", "", 0);
    return repro_perform(REPRO_RUN_STEPS, run, target, choice, in_process);
}

/* Returns the time that ended a run, if it is so short that the scheduler's moods can multiply it. */
static const repro_measurement *repro_doubtful_time(const repro_record *record)
{
    const repro_measurement *last = record->measurement_count ? &record->measurements[record->measurement_count - 1] : NULL;
    return last && *last->clock && !last->is_within && last->value * (double)last->rounds < REPRO_TRUSTED_SECONDS ? last : NULL;
}

/* Makes an attempt. A short slowdown must show several times and never fail to, and noise gets further tries. */
static repro_task_result repro_attempt_steps(const repro_run *run, const repro_device *target, const repro_choice *choice,
                                             int in_process)
{
    repro_task_result result = repro_perform_steps(run, target, choice, in_process), slow = result;
    int runs = 1, slow_runs = 0;
    for (; !in_process && repro_doubtful_time(&result.record); runs++) {
        if (result.record.ending == REPRO_ENDING_SLOWDOWN)
            slow = result, slow_runs++;
        if (slow_runs == REPRO_SLOW_RUNS)
            return result;
        if (runs == REPRO_MOST_TIMED_RUNS)
            break;
        result = repro_perform_steps(run, target, choice, 0);
    }
    if (!slow_runs || (repro_has_position(&result.record) && !repro_doubtful_time(&result.record)))
        return result;
    const repro_measurement *measured = repro_doubtful_time(&slow.record);
    slow.record.ending = REPRO_ENDING_UNJUDGED;
    slow.record.reason = REPRO_TOO_NOISY(measured->step, repro_format("it was past the limit in only %d of %d runs, where %s",
                                                                      slow_runs, runs, measured->summary));
    return slow;
}
