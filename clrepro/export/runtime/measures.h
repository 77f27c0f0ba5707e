/* ---- Times and leaks. The main thread takes samples, and judges them after their last round. ---- */

static int repro_compare_numbers(const void *one, const void *other)
{
    double a = *(const double *)one, b = *(const double *)other;
    return (a > b) - (a < b);
}

/* Returns the round that ends a sample, when the rounds are shared out evenly. */
static uint64_t repro_last_round_of(uint64_t sample, uint64_t samples, uint64_t rounds)
{
    return rounds / samples * sample + rounds % samples * sample / samples;
}

static const char *repro_duration(double seconds)
{
    return seconds >= 1 ? repro_format("%.3g s", seconds) : seconds >= 1e-3 ? repro_format("%.3g ms", seconds * 1e3)
                                                                            : repro_format("%.3g microseconds", seconds * 1e6);
}

/* Keeps a measurement for the record, and ends the run if it is past its limit or if its noise leaves that open. */
static void repro_conclude(repro_measurement *measured, const char *summary, int is_within, int is_past, repro_ending ending)
{
    const char *names = repro_self.actor->location.names, *first_name = names + strlen(names) + 1;
    REPRO_COPY(measured->step, *first_name ? first_name : names);
    REPRO_COPY(measured->summary, summary);
    measured->is_within = is_within;
    measured->turn = ++repro_shared->measurement_count;
    if (is_past)
        repro_end_task(ending);
    if (!is_within)
        repro_give_up("%s", REPRO_TOO_NOISY(measured->step, summary));
}

/* ---- Time ---- */

/* What is known of a time: its typical value, and the bounds that the noise leaves. One run hands it to another. */
typedef struct {
    double value, low, high;
    int is_processor_time;
} repro_time;

static struct {
    uint64_t done;
    double started, first_started, first_run_queue, queued_share, seconds[REPRO_MOST_SAMPLES];
    repro_time time;
} repro_timers[REPRO_MEASUREMENTS];

/* On a CPU device, other work on the machine barely changes the processor time. A GPU's work shows only on the wall. */
static int repro_uses_processor_time(void)
{
    return repro_same(repro_shared->device.type, "cpu");
}

static double repro_own_clock(void)
{
    return repro_uses_processor_time() ? repro_processor_seconds(1) : repro_wall_seconds();
}

/* Returns a clock that stands still while this program fills and compares memory. */
static double repro_step_clock(void)
{
    repro_end_own_work();
    return (repro_uses_processor_time() ? repro_processor_seconds(0) : repro_wall_seconds()) - repro_self.own_seconds;
}

void repro_start_timer(int slot)
{
    if (!repro_timers[slot].done) {
        repro_timers[slot].first_run_queue = repro_seconds_in_run_queue();
        repro_timers[slot].first_started = repro_wall_seconds();
    }
    repro_self.timers++;
    repro_timers[slot].started = repro_step_clock();
}

void repro_stop_timer(int slot, uint64_t rounds)
{
    repro_measurement *measured = &repro_shared->measurements[slot];
    uint64_t samples = rounds < REPRO_MOST_SAMPLES ? rounds : REPRO_MOST_SAMPLES;
    repro_timers[slot].seconds[measured->sample_count] += repro_step_clock() - repro_timers[slot].started;
    repro_self.timers--;
    uint64_t done = ++repro_timers[slot].done, sample = (uint64_t)measured->sample_count;
    if (done < repro_last_round_of(sample + 1, samples, rounds))
        return;
    double seconds = repro_timers[slot].seconds[sample] / (double)(done - repro_last_round_of(sample, samples, rounds));
    measured->samples[measured->sample_count++] = (repro_sample){done, fmax(seconds, 0)};
    if (done == rounds) {
        double queued = repro_seconds_in_run_queue() - repro_timers[slot].first_run_queue;
        repro_timers[slot].queued_share = fmin(queued / fmax(repro_wall_seconds() - repro_timers[slot].first_started, 1e-9), 1);
        measured->rounds = rounds;
    }
}

/* Returns the median of a step's rounds, between their quartiles. The first round, which often compiles, drops out. */
static repro_time repro_typical_time(int slot)
{
    const repro_measurement *measured = &repro_shared->measurements[slot];
    repro_time time = {.is_processor_time = repro_uses_processor_time()};
    double values[REPRO_MOST_SAMPLES], later_seconds = 0, tick = time.is_processor_time ? REPRO_PROCESSOR_TICK : 1e-7;
    int count = measured->sample_count, first = 0, groups = count;
    for (int at = 1; at < count; at++)
        later_seconds += repro_timers[slot].seconds[at];
    if (count > 1 && later_seconds < 10 * tick * (count - 1)) /* a coarse clock needs longer samples */
        first = 1, groups = (int)fmax(later_seconds / (10 * tick), 1);
    double tick_share = 0;
    for (int group = 0; group < groups; group++) {
        int from = first + (count - first) * group / groups, to = first + (count - first) * (group + 1) / groups;
        double rounds = (double)(measured->samples[to - 1].round - (from ? measured->samples[from - 1].round : 0)), seconds = 0;
        for (int at = from; at < to; at++)
            seconds += repro_timers[slot].seconds[at];
        values[group] = fmax(seconds, 0) / rounds;
        tick_share = fmax(tick_share, tick / rounds);
    }
    qsort(values, (size_t)groups, sizeof *values, repro_compare_numbers);
    int trimmed = (groups + 1) / 4;
    double margin = groups < 5 ? REPRO_MARGIN_OF_FEW_ROUNDS : REPRO_MARGIN_OF_ROUNDS;
    time.value = values[(groups - 1) / 2];
    time.low = fmax(values[trimmed] / margin - tick_share, 0);
    time.high = values[groups == 2 ? 0 : groups - 1 - trimmed] * margin + tick_share;
    if (!time.is_processor_time)
        time.low *= 1 - repro_timers[slot].queued_share;
    return time;
}

static const char *repro_time_text(repro_time time)
{
    return repro_format("%s (%s to %s)", repro_duration(time.value), repro_duration(time.low), repro_duration(time.high));
}

void repro_expect_time(int slot, repro_time_limit limit)
{
    repro_measurement *measured = &repro_shared->measurements[slot];
    repro_begin_host_operation();
    if (!measured->rounds) /* a loop around the step has further rounds */
        return;
    repro_time time = repro_timers[slot].time = repro_typical_time(slot), reference = {1, 1, 1, time.is_processor_time};
    measured->value = time.value, measured->low = time.low, measured->high = time.high, measured->at_most = limit.at_most;
    REPRO_COPY(measured->clock, time.is_processor_time ? "processor" : "wall");
    if (limit.is_recorded)
        repro_write_file(repro_recording_of(repro_worker.run->variant, limit.key)->path, "wb", &time, sizeof time);
    if (limit.variant) {
        repro_text saved = repro_read_file(repro_recording_of(limit.variant, limit.key)->path, sizeof reference);
        if (saved.size < sizeof reference)
            repro_give_up("variant '%s' ended before it had timed this step", limit.variant);
        memcpy(&reference, saved.bytes, sizeof reference);
    } else if (limit.of) {
        reference = repro_timers[limit.of_slot].time;
    }
    if (reference.is_processor_time != time.is_processor_time)
        repro_give_up("a CPU device's processor time cannot be compared with the time on another kind of device");
    repro_text summary = {0};
    repro_add(&summary, "%s took %s%s", measured->rounds > 1 ? "a typical round" : "it", repro_time_text(time),
              time.is_processor_time ? " of processor time" : "");
    if (limit.of || limit.variant) {
        REPRO_COPY(measured->reference, limit.of ? repro_format("step %s", limit.of) : repro_format("variant '%s'", limit.variant));
        measured->ratio = time.value / fmax(reference.value, 1e-12);
        repro_add(&summary, ", which is %.3g times the %s of %s; the limit is %g times", measured->ratio,
                  repro_time_text(reference), measured->reference, limit.at_most);
    } else if (limit.at_most) {
        repro_add(&summary, "; the limit is %g s", limit.at_most);
    }
    double spinning = time.is_processor_time ? REPRO_SPINNING_SECONDS / (double)measured->rounds : 0;
    int is_within = !limit.at_most || time.high <= limit.at_most * reference.low;
    int is_past = !is_within && time.low > limit.at_most * reference.high;
    if (is_past && time.low - spinning <= limit.at_most * reference.high)
        is_past = 0, repro_add(&summary, ", but idle threads can spin for that long, so give the step more rounds");
    repro_conclude(measured, summary.bytes, is_within, is_past, REPRO_ENDING_SLOWDOWN);
}

/* ---- Memory. The first third of a loop is its warm-up, and the other two are its halves. ---- */

void repro_sample_memory(int slot, uint64_t done, uint64_t rounds)
{
    static double at_start[REPRO_MEASUREMENTS];
    repro_measurement *measured = &repro_shared->measurements[slot];
    uint64_t samples = rounds < REPRO_MOST_SAMPLES ? rounds / 3 * 3 : REPRO_MOST_SAMPLES;
    if (done && done < repro_last_round_of((uint64_t)measured->sample_count, samples, rounds))
        return;
    if (!done) /* which also brings its pages in before the first sample */
        memset(measured, 0, sizeof *measured);
    double bytes = repro_process_bytes();
    if (!bytes)
        repro_give_up("this system does not say how much memory a process has");
    bytes -= (double)repro_own_bytes;
    at_start[slot] = done ? at_start[slot] : bytes;
    measured->samples[measured->sample_count++] = (repro_sample){done, bytes - at_start[slot]};
    measured->rounds = rounds;
}

/* Returns the growth for each round between two samples. A healthy driver's memory may jump once. */
static double repro_growth(const repro_sample *first, const repro_sample *last, int without_largest_jump)
{
    const repro_sample *jump = first + 1;
    double bytes = last->value - first->value, rounds = (double)(last->round - first->round);
    for (const repro_sample *sample = jump; sample <= last; sample++)
        if (sample->value - sample[-1].value > jump->value - jump[-1].value)
            jump = sample;
    if (without_largest_jump)
        bytes -= jump->value - jump[-1].value, rounds -= (double)(jump->round - jump[-1].round);
    return bytes / rounds;
}

void repro_expect_no_leak(int slot, double at_most)
{
    const double page_bytes = 4096;
    repro_measurement *measured = &repro_shared->measurements[slot];
    int third = measured->sample_count / 3;
    const repro_sample *warm = measured->samples + third, *middle = warm + third, *end = middle + third;
    double first = repro_growth(warm, middle, 0), second = repro_growth(middle, end, 0);
    repro_begin_host_operation();
    measured->value = measured->high = fmin(first, second), measured->at_most = at_most;
    measured->low = fmin(repro_growth(warm, middle, 1), repro_growth(middle, end, 1));
    int is_past = measured->low > at_most, is_within = measured->value <= at_most;
    int is_too_short = is_within && at_most && at_most * (double)(middle->round - warm->round) < page_bytes;
    const char *summary = repro_format(
        "memory grew by %.0f bytes a round in the first half after the warm-up, and by %.0f in the second%s; the limit is %.15g",
        first + 0.0, second + 0.0,
        is_too_short ? ", but so few rounds cannot show such growth" : is_past || is_within ? "" : ", mostly in single jumps", at_most);
    repro_conclude(measured, summary, is_within && !is_too_short, is_past, REPRO_ENDING_LEAK);
}
