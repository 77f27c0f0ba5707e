/* ---- Among a worker's actors, the supervisor finds the one in which a hang or a crash is located ---- */

/* Returns whether a signature names a hang in the very step or function that the actor is in. */
static int repro_is_observed_hang(const repro_run *run, repro_actor *actor)
{
    static repro_record place;
    memset(&place, 0, sizeof place);
    repro_locate(&place, &actor->location, 1);
    for (int at = 0; run && at < run->signature_count; at++) {
        const repro_signature *signature = &run->observed[at];
        if ((signature->step || signature->call) && repro_has_facts_of(signature, &place, REPRO_SYMPTOM_HANG, NULL))
            return 1;
    }
    return 0;
}

static int repro_is_active(const repro_actor *actor)
{
    return actor->is_taken && !actor->is_standing_by && actor->location.position >= 0;
}

/* Returns the actor that a thread is playing, which is the innermost if a callback has interrupted another. */
static repro_actor *repro_actor_on(long thread, repro_shared_memory *shared)
{
    repro_actor *found = NULL;
    for (repro_actor *actor = shared->actors; actor < shared->actors + repro_actor_count(); actor++)
        if (actor->is_taken && actor->thread == thread && (!found || actor->nesting > found->nesting))
            found = actor;
    return found;
}

static int repro_is_in_build(const repro_actor *actor)
{
    return !actor->is_host_work && repro_listed(REPRO_BUILDS, actor->location.call);
}

/* Ranks an actor as the cause of a standstill. The others may well be waiting for it. */
static int repro_suspicion(const repro_run *run, repro_actor *actor, int has_crashed)
{
    if (!(actor->heartbeat & 1))
        return has_crashed ? 1 : 6; /* this program's own work */
    if (actor->is_awaiting_calls)
        return has_crashed ? 1 : 2;
    return repro_is_in_build(actor) ? 5 : !has_crashed && repro_is_observed_hang(run, actor) ? 4 : actor->is_callback ? 3 : 2;
}

/* Returns the actor in which a hang or a crash is located. */
static repro_actor *repro_leading_actor(const repro_run *run, repro_shared_memory *shared, int has_crashed)
{
    repro_actor *leader = NULL, *end = shared->actors + repro_actor_count();
    int best = 0;
    if (shared->is_report_claimed)
        return &shared->actors[(unsigned)shared->reporter % (unsigned)repro_actor_count()];
    repro_actor *faulted = has_crashed ? repro_actor_on(repro_faulted_thread(&shared->stack), shared) : NULL;
    if (faulted && repro_is_active(faulted))
        return faulted;
    for (repro_actor *actor = shared->actors; run && run->is_concurrent && actor < end; actor++) {
        int rank = repro_is_active(actor) ? repro_suspicion(run, actor, has_crashed) : 0;
        int is_sooner = leader && (actor->timeout < leader->timeout || (actor->timeout == leader->timeout && actor->is_awaiting_calls));
        if (rank > best || (rank == best && is_sooner))
            leader = actor, best = rank;
    }
    return leader ? leader : shared->actors;
}

/* Returns the stacks with the spec's own names for its threads, and with the leader first among those that wait. */
static repro_stacks repro_as_actors(repro_stacks stacks, repro_shared_memory *shared, const repro_actor *leader)
{
    repro_stacks named = {.note = stacks.note};
    for (int is_leader = 1; is_leader >= 0; is_leader--)
        for (int at = 0; at < stacks.count; at++) {
            repro_thread thread = stacks.threads[at];
            const repro_actor *actor = repro_actor_on(thread.id, shared);
            if (actor && *actor->location.actor)
                thread.name = repro_format("%.95s", actor->location.actor);
            else if (!strncmp(thread.name, "thread ", 7))
                thread.name = repro_format("driver %s", thread.name);
            if ((actor == leader) == is_leader)
                repro_add_thread(&named, thread);
        }
    return named;
}

/* Returns a number that changes whenever any actor gets on. A call hangs only if none does. */
static uint64_t repro_heartbeats(void)
{
    uint64_t sum = 0;
    for (int at = repro_actor_count(); at--;)
        sum += repro_shared->actors[at].heartbeat;
    return sum;
}
