/* ---- A worker's tasks ---- */

#define REPRO_ICD2_TAG UINT64_C(0x4F50454E434C3331) /* in the first slot of a table that cl_khr_icd 2.0 has replaced */

/* Lists the functions whose absence is no fault of the driver's. Any other that it has left NULL is called all
 * the same, and crashes as it would in an application. */
static void repro_find_missing_functions(void)
{
    void *const *table = platform ? repro_dispatch_table(platform) : NULL;
    uint64_t version = repro_version_of(repro_shared->device.platform_version);
    version = version >> 32 ? version : UINT64_C(1) << 32;
    if (table && (uintptr_t)table[0] == REPRO_ICD2_TAG)
        table = NULL;
    const char **missing = repro_worker.missing;
#ifdef REPRO_LOAD_OPENCL
#define REPRO_LOADER_LACKS(name) !name
#else
#define REPRO_LOADER_LACKS(name) 0
#endif
    /* The version comes first, as an older driver's table ends early. */
#define REPRO_NOTE_IF_MISSING(name, slot, major, minor, is_required)                                                   \
    if (REPRO_LOADER_LACKS(name) || version < ((uint64_t)major << 32 | minor) || (!is_required && table && !table[slot])) \
        *missing++ = #name;
    REPRO_FUNCTIONS(REPRO_NOTE_IF_MISSING)
}

/* Builds and runs a kernel. If even this fails, the installation is broken, and a failure says nothing about the bug. */
static void repro_trivial_kernel(void)
{
    /* New each time, or a driver's cache would answer for a compiler that no longer works. */
    cl_int expected = (cl_int)(repro_unique_number() >> 40) + 1;
    const char *source = repro_format("kernel void trivial(global int *out) { out[0] = %d; }", (int)expected);
    cl_context context = NULL;
    cl_command_queue queue = NULL;
    cl_program program = NULL;
    cl_kernel kernel = NULL;
    cl_mem out = NULL;
    cl_int value = 0;
    STEP(0, "trivial kernel");
    repro_self.next_timeout = REPRO_DEFAULT_TIMEOUT;
    MAKE(context, clCreateContext(NULL, 1, &device, NULL, NULL, &status));
    MAKE(queue, clCreateCommandQueue(context, device, 0, &status));
    MAKE(program, clCreateProgramWithSource(context, 1, &source, NULL, &status));
    BUILD(program, clBuildProgram(program, 1, &device, NULL, NULL, NULL));
    MAKE(kernel, clCreateKernel(program, "trivial", &status));
    MAKE(out, clCreateBuffer(context, CL_MEM_READ_WRITE | CL_MEM_COPY_HOST_PTR, sizeof value, &value, &status));
    CALL(clSetKernelArg(kernel, 0, sizeof out, &out));
    CALL(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, (size_t[]){1}, NULL, 0, NULL, NULL));
    CALL(clEnqueueReadBuffer(queue, out, CL_TRUE, 0, sizeof value, &value, 0, NULL, NULL));
    repro_expect(&value, repro_values("int", 1, &expected), EXACTLY);
}

static void repro_run_steps(void)
{
    fflush(NULL);
    repro_shared->stdout_start = repro_file_size(repro_in_scratch("stdout"));
    repro_worker.choice = &repro_worker.run->choices[repro_shared->choice];
    repro_binaries = repro_worker.choice->binaries;
    repro_worker.run->steps();
    repro_self.next_step = NULL;
    if (repro_worker.run->is_concurrent)
        repro_close_callbacks();
    repro_timeout(repro_worker.run->timeout);
    repro_self.actor->timeout = repro_self.next_timeout;
    repro_shared->is_exiting = repro_self.actor->is_host_work = 1;
    repro_check_deferred();
    if (!repro_shared->earlier.is_made)
        repro_refuse_leftovers();
}

/* Does the task that the shared memory names, and never returns. */
static void repro_do_task(void)
{
    repro_self = (repro_actor_state){.actor = repro_shared->actors};
    repro_self.actor->thread = repro_thread_id();
    repro_worker.run = &repro_the_spec->runs[repro_shared->run];
    if (repro_shared->task == REPRO_LIST_DEVICES) {
        repro_list_devices();
    } else if (repro_shared->task == REPRO_DESCRIBE_MACHINE) {
        repro_describe_platforms();
    } else {
        platform = NULL, device = NULL;
        repro_begin_wait();
        repro_load_opencl();
        if (repro_shared->task != REPRO_RUN_STEPS || !repro_worker.run->starts_in_threads)
            repro_found_device();
        repro_end_wait();
        repro_find_missing_functions();
        if (repro_shared->task == REPRO_RUN_STEPS)
            repro_run_steps();
        else
            repro_trivial_kernel();
    }
    repro_end_task(REPRO_ENDING_COMPLETED);
}

static int repro_worker_main(const char *scratch)
{
    repro_scratch = scratch;
    repro_shared = repro_map_file(repro_in_scratch("shared"), repro_shared_size());
    if (!repro_shared)
        repro_give_up("%s is for the program's own use", REPRO_WORKER_FLAG);
    repro_role = REPRO_WORKER;
#ifdef SIGXFSZ
    signal(SIGXFSZ, SIG_DFL);
#endif
    setvbuf(stdout, NULL, _IONBF, 0); /* what a kernel printed before a crash or a hang is evidence */
    repro_prepare_stacks(&repro_shared->stack);
    repro_do_task();
    return 0;
}
