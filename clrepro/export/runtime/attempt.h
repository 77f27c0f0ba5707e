/* ---- One attempt for `clrepro replay`, which has chosen the device and judges the record itself ----
 *
 * This is no part of an export. It prints JSON lines: {"waiting": ...} in a long wait, and last the record.
 */

static const repro_job *repro_the_job;

/* Binds the functions of one driver, as a loader would. The loader's own first call is the only one that it makes. */
static void repro_bind_driver(void)
{
#ifdef _WIN32
    void *library = LoadLibraryExW(repro_wide(repro_the_job->library), NULL, LOAD_WITH_ALTERED_SEARCH_PATH);
#else
    void *library = dlopen(repro_the_job->library, RTLD_NOW);
#endif
    void *(*look_up)(const char *) = library ? repro_symbol(library, "clGetExtensionFunctionAddress") : NULL;
    void *(*look_up_for)(cl_platform_id, const char *) = look_up ? look_up("clIcdGetFunctionAddressForPlatformKHR") : NULL;
    void *list = look_up ? look_up("clIcdGetPlatformIDsKHR") : NULL;
    cl_platform_id platforms[REPRO_MOST_PLATFORMS] = {0};
    clGetPlatformIDs = list ? list : library ? repro_symbol(library, "clIcdGetPlatformIDsKHR") : NULL;
    if (!clGetPlatformIDs || clGetPlatformIDs(REPRO_MOST_PLATFORMS, platforms, NULL) || !platforms[repro_the_job->platform_index])
        repro_give_up("the driver %s no longer loads", repro_the_job->library);
    cl_platform_id chosen = platforms[repro_the_job->platform_index];
    void *const *table = repro_dispatch_table(chosen);
    int is_replaced = (uintptr_t)table[0] == REPRO_ICD2_TAG && look_up_for;
    uint64_t version = repro_version_of(repro_shared->device.platform_version);
    /* An older driver's table ends early. A required function that is NULL crashes, as in an application. */
#define REPRO_BIND_FROM_TABLE(name, slot, major, minor, is_required)                                     \
    if (slot && version >= ((uint64_t)major << 32 | minor)) {                                            \
        void *address = is_replaced ? look_up_for(chosen, #name) : table[slot];                          \
        name = address || !is_required ? address : (void *)(uintptr_t)16;                                \
    }
    REPRO_FUNCTIONS(REPRO_BIND_FROM_TABLE)
    if (look_up)
        clGetExtensionFunctionAddress = look_up;
}

/* Names the processor for the embedded PoCL, whose compiler refuses the `generic` that it calls newer ones. */
static void repro_name_unknown_processor(cl_device_id found)
{
    const char **name = (const char **)(void *)found + repro_the_job->processor_word;
    if (!strcmp(*name, "generic"))
        *name = repro_the_job->processor;
}

static void repro_announce_wait(const repro_actor *actor, double seconds, double timeout)
{
    printf("{\"waiting\": [%d, %.0f, %g]}\n", actor->location.position, seconds, timeout);
    fflush(stdout);
}

static void repro_json_inner_record(repro_text *json, const char *key, const repro_record *record)
{
    repro_json(json, key, "{");
    repro_json_record(json, record);
    if (record->unfilled) /* in a job's table, this text is JSON */
        repro_json(json, "unfilled", "%s", record->unfilled);
    repro_add(json, "}");
}

int repro_attempt_main(int argc, char **argv, const repro_spec *spec, const repro_job *job)
{
    static repro_device target;
    repro_the_spec = spec, repro_the_job = job;
    repro_options.self = repro_start_up(&argc, &argv);
    for (const repro_job_file *file = job->recordings; file->key; file++) {
        repro_recording added = {repro_recordings, file->variant, file->key, file->path, 0};
        repro_recordings = repro_duplicate(&added, sizeof added);
    }
    repro_hooks.bind_driver = job->library ? repro_bind_driver : NULL;
    repro_hooks.prepare_device = job->processor ? repro_name_unknown_processor : NULL;
    if (argc == 3 && repro_same(argv[1], REPRO_WORKER_FLAG))
        return repro_worker_main(argv[2]);
    if (argc != 2)
        return REPRO_BAD_USAGE;
#ifdef __linux__
    prctl(PR_SET_PDEATHSIG, SIGTERM);
#endif
    repro_scratch = argv[1];
    repro_share_scratch();
    repro_options.timeout = job->timeout;
    repro_options.keeps_whole_output = job->keeps_whole_output;
    repro_options.announce_wait = repro_announce_wait;
    target.platform_index = job->platform_index, target.index = job->index;
    REPRO_COPY(target.platform_version, job->platform_version);
    REPRO_COPY(target.name, job->name);
    REPRO_COPY(target.driver, job->driver);
    REPRO_COPY(target.type, job->type);
    REPRO_COPY(target.extensions, job->extensions);
    repro_task_result result = repro_attempt_steps(spec->runs, &target, spec->runs->choices, 0);

    repro_text json = {0};
    repro_add(&json, "{");
    if (result.has_survived_kill)
        result.record.reason = "the worker would not die; the GPU may need a reset";
    repro_json_inner_record(&json, "record", &result.record);
    if (result.earlier.ending == REPRO_ENDING_MISMATCH)
        repro_json_inner_record(&json, "earlier", &result.earlier);
    if (result.stall.ending == REPRO_ENDING_HANG)
        repro_json_inner_record(&json, "stall", &result.stall);
    repro_json_public(&json, "stacks_note", repro_stacks_note(&result.record));
    repro_json(&json, "may_have_reset_gpu", result.may_have_reset_gpu ? "true" : "false");
    if (result.record.ending == REPRO_ENDING_STOPPED)
        repro_json(&json, "stopped_at", "%d", result.record.position);
    if (result.memory_left < INFINITY)
        repro_json(&json, "memory_left", "%.0f", result.memory_left);
    return printf("%s}\n", json.bytes) < 0 || fflush(stdout) ? REPRO_OWN_FAULT : 0;
}
