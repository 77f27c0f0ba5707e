/* One application with many behaviours: `scenes NAME [ARGUMENT]`. */
#include "common.h"
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

enum { N = 64 };
static const char *source =
    "kernel void add(global int *sum, global const int *terms, int bonus) {\n"
    "    size_t i = get_global_id(0);\n"
    "    sum[i] += terms[i] + bonus;\n"
    "}\n"
    "kernel void first_half(global int *out) { size_t i = get_global_id(0); if (i < 32) out[i] = i + 1; }\n"
    "kernel void spin(global volatile int *flag) { while (flag[0] == 0) flag[1]++; }\n"
    "kernel void stray(global int *base, long far) { base[far] = 1; }\n"
    "kernel void slow(global volatile int *late, int rounds) {\n"
    "    while (rounds--) late[1] = 0;\n"
    "    late[0] = 1;\n"
    "}\n"
    "kernel void chase(global int *out, global ulong *table) { out[0] = *(global int *)table[0]; }\n"
    "kernel void where(global ulong *address) { address[0] = (ulong)address; }\n"
    "kernel void third(global float *x) { x[get_global_id(0)] = get_global_id(0) / 3.0f; }\n";
static int zeros[N], ramp[N], got[N];
static cl_mem sum, terms;
static cl_kernel add;
static const char *argument;

static cl_kernel kernel_on(const char *name, cl_mem first) {
    cl_kernel kernel = clCreateKernel(program, name, NULL);
    PASS(kernel, 0, first);
    return kernel;
}

static void build_instead(const char *text, const char *options) {
    program = clCreateProgramWithSource(context, 1, &text, NULL, NULL);
    OK(clBuildProgram(program, 0, NULL, options, NULL, NULL));
}

static void add_on(cl_command_queue on, int bonus, cl_event *after, cl_event *event) {
    PASS(add, 0, sum);
    PASS(add, 1, terms);
    PASS(add, 2, bonus);
    launch(on, add, N, after, event);
}

static void read_from(cl_mem buffer, cl_bool blocking, int *into, cl_event *event) {
    OK(clEnqueueReadBuffer(queue, buffer, blocking, 0, sizeof got, into, 0, NULL, event));
}

static void plain(void) {
    for (int round = 0; round < 8; round++) add_on(queue, 1, NULL, NULL);
    read_from(sum, CL_TRUE, got, NULL);
    OK(clReleaseKernel(add));
    OK(clReleaseMemObject(sum));
}

static void launches(void) {
    for (int round = 0; round < atoi(argument); round++) add_on(queue, round, NULL, NULL);
    read_from(sum, CL_TRUE, got, NULL);
}

/* The same launch each time, with one argument changed in between. */
static void one_argument(void) {
    add_on(queue, 0, NULL, NULL);
    for (int bonus = 1; bonus < 4; bonus++) {
        PASS(add, 2, bonus);
        launch(queue, add, N, NULL, NULL);
    }
    read_from(sum, CL_TRUE, got, NULL);
}

/* On an out-of-order queue only events and barriers order commands. */
static void unordered(void) {
    cl_event added;
    queue = clCreateCommandQueue(context, device, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, NULL);
    add_on(queue, 1, NULL, &added);
    add_on(queue, 2, &added, NULL);
    if (strcmp(argument, "barrier") == 0) OK(clEnqueueBarrierWithWaitList(queue, 0, NULL, NULL));
    read_from(sum, CL_TRUE, got, NULL);
    OK(clFinish(queue));
}

static void broken_build(void) { start("kernel void broken(void) { no such thing }", NULL); }

static void rounds(void) {
    for (int round = 0; round < 50; round++) {
        cl_event done, leaked;
        terms = buffer_of(ramp, sizeof ramp);
        add_on(queue, 1, NULL, &done);
        OK(clEnqueueWriteBuffer(queue, sum, CL_FALSE, 0, sizeof ramp, ramp, 1, &done, &leaked));
        OK(clWaitForEvents(1, &leaked));
        OK(clReleaseEvent(done));
        OK(clReleaseMemObject(terms));
    }
    read_from(sum, CL_TRUE, got, NULL);
}

static atomic_int called_back;
static void on_complete(cl_event event, cl_int status, void *data) {
    memset(data, 0x77, sizeof got);
    called_back = 1;
}

/* Each read is learnt of in another way, and its memory is overwritten at once. */
static void late_reads(void) {
    cl_command_queue other = clCreateCommandQueue(context, device, 0, NULL);
    cl_event read, marked;
    cl_int status = CL_QUEUED;
    for (int way = 1; way <= 6; way++) {
        add_on(queue, way, NULL, NULL);
        read_from(sum, CL_FALSE, got, way > 2 ? &read : NULL);
        OK(clFlush(queue));
        if (way == 1) OK(clFinish(queue));
        if (way == 2) read_from(terms, CL_TRUE, ramp, NULL);
        if (way == 3) OK(clWaitForEvents(1, &read));
        if (way == 4) OK(clEnqueueMarkerWithWaitList(other, 1, &read, &marked));
        if (way == 4) OK(clWaitForEvents(1, &marked));
        while (way == 5 && status != CL_COMPLETE)
            OK(clGetEventInfo(read, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status, &status, NULL));
        if (way == 6) OK(clSetEventCallback(read, CL_COMPLETE, on_complete, got));
        if (way > 2) OK(clReleaseEvent(read));
        while (way == 6 && !called_back) usleep(1000);
        memset(got, 0x77, sizeof got);
    }
}

static void doubtful_reads(void) {
    read_from(buffer_of(NULL, sizeof got), CL_TRUE, got, NULL);
    read_from(sum, CL_FALSE, got, NULL); /* overwritten by the next */
    read_from(terms, CL_TRUE, got, NULL);
    read_from(sum, CL_FALSE, got, NULL); /* never waited for */
    usleep(100000);
}

static void half_written(void) {
    cl_mem out = buffer_of(NULL, sizeof got);
    launch(queue, kernel_on("first_half", out), N, NULL, NULL);
    read_from(out, CL_TRUE, got, NULL);
}

static void addresses(void) {
    cl_mem out = buffer_of(zeros, sizeof zeros);
    launch(queue, kernel_on("where", out), 1, NULL, NULL);
    read_from(out, CL_TRUE, got, NULL);
    read_from(terms, CL_TRUE, got, NULL);
}

static void thirds(void) {
    cl_mem out = buffer_of(NULL, sizeof got);
    launch(queue, kernel_on("third", out), N, NULL, NULL);
    read_from(out, CL_TRUE, got, NULL);
}

static int *map(cl_mem buffer, cl_bool blocking, cl_map_flags flags, size_t first, size_t count) {
    return clEnqueueMapBuffer(queue, buffer, blocking, flags, 4 * first, 4 * count, 0, NULL, NULL, NULL);
}

static void maps(void) {
    int *low = map(terms, CL_TRUE, CL_MAP_WRITE, 0, 32), *high = map(terms, CL_TRUE, CL_MAP_WRITE, 32, 32);
    for (int i = 0; i < 32; i++) low[i] = 100 + i, high[i] = 200 + i;
    OK(clEnqueueUnmapMemObject(queue, terms, low, 0, NULL, NULL));
    OK(clEnqueueUnmapMemObject(queue, terms, high, 0, NULL, NULL));
    add_on(queue, 0, NULL, NULL);
    int *all = map(sum, CL_FALSE, CL_MAP_READ, 0, N);
    OK(clFinish(queue));
    OK(clEnqueueUnmapMemObject(queue, sum, all, 0, NULL, NULL));
    OK(clFinish(queue));
}

static void shapes(void) {
    size_t origin[] = {8, 1, 0}, host[] = {4, 2, 0}, region[] = {12, 3, 1}, corner[] = {1, 1, 0}, two[] = {2, 2, 1};
    OK(clEnqueueWriteBufferRect(queue, sum, CL_TRUE, origin, host, region, 32, 0, 20, 0, ramp, 0, NULL, NULL));
    memset(got, 0x77, sizeof got);
    OK(clEnqueueReadBufferRect(queue, sum, CL_TRUE, origin, host, region, 32, 0, 24, 0, got, 0, NULL, NULL));
    cl_image_format format = {CL_RGBA, CL_UNSIGNED_INT8};
    cl_image_desc shape = {CL_MEM_OBJECT_IMAGE2D, 4, 4};
    cl_mem image = clCreateImage(context, CL_MEM_COPY_HOST_PTR, &format, &shape, ramp, NULL);
    OK(clEnqueueReadImage(queue, image, CL_TRUE, corner, two, 0, 0, got, 0, NULL, NULL));
    OK(clEnqueueReadImage(queue, image, CL_TRUE, corner, two, 32, 0, got, 0, NULL, NULL));
    cl_buffer_region part = {128, 128};
    cl_mem tail = clCreateSubBuffer(terms, 0, CL_BUFFER_CREATE_TYPE_REGION, &part, NULL);
    OK(clEnqueueFillBuffer(queue, tail, &ramp[9], 4, 8, 16, 0, NULL, NULL));
    OK(clEnqueueCopyBuffer(queue, tail, sum, 0, 4, 64, 0, NULL, NULL));
    read_from(sum, CL_TRUE, got, NULL);
    size_t pitch;
    void *pixels = clEnqueueMapImage(queue, image, CL_TRUE, CL_MAP_READ, corner, two, &pitch, NULL, 0, NULL, NULL, NULL);
    OK(clEnqueueUnmapMemObject(queue, image, pixels, 0, NULL, NULL));
    OK(clFinish(queue));
}

/* The regions are narrower than the image, so their rows are padded. */
static void mapped_image(void) {
    size_t zero[] = {0, 0, 0}, whole[] = {8, 8, 1}, corner[] = {2, 1, 0}, part[] = {3, 2, 1}, pitch;
    cl_image_format format = {CL_R, CL_SIGNED_INT32};
    cl_image_desc shape = {CL_MEM_OBJECT_IMAGE2D, 8, 8};
    cl_mem image = clCreateImage(context, CL_MEM_READ_WRITE, &format, &shape, NULL, NULL);
    char *rows = clEnqueueMapImage(queue, image, CL_TRUE, CL_MAP_WRITE, zero, whole, &pitch, NULL, 0, NULL, NULL, NULL);
    for (int y = 0; y < 8; y++) memcpy(rows + y * pitch, ramp + 8 * y, 32);
    OK(clEnqueueUnmapMemObject(queue, image, rows, 0, NULL, NULL));
    rows = clEnqueueMapImage(queue, image, CL_FALSE, CL_MAP_READ | CL_MAP_WRITE, corner, part, &pitch, NULL, 0, NULL,
                             NULL, NULL);
    OK(clFinish(queue));
    ((int *)(rows + pitch))[1] = -1;
    OK(clEnqueueUnmapMemObject(queue, image, rows, 0, NULL, NULL));
    OK(clEnqueueCopyImageToBuffer(queue, image, terms, zero, whole, 0, 0, NULL, NULL));
    add_on(queue, 0, NULL, NULL);
    read_from(sum, CL_TRUE, got, NULL);
}

static void all_kernels(void) {
    cl_kernel kernels[16];
    cl_uint count;
    OK(clCreateKernelsInProgram(program, 16, kernels, &count));
    for (char name[64]; count--;) {
        OK(clGetKernelInfo(kernels[count], CL_KERNEL_FUNCTION_NAME, sizeof name, name, NULL));
        if (strcmp(name, "first_half")) continue;
        PASS(kernels[count], 0, sum);
        launch(queue, kernels[count], N, NULL, NULL);
    }
    read_from(sum, CL_TRUE, got, NULL);
}

static void module(void) {
    static char bytes[1 << 16];
    program = clCreateProgramWithIL(context, bytes, fread(bytes, 1, sizeof bytes, fopen(argument, "rb")), NULL);
    OK(clBuildProgram(program, 0, NULL, NULL, NULL, NULL));
    launch(queue, kernel_on("seven", sum), N, NULL, NULL);
    read_from(sum, CL_TRUE, got, NULL);
}

static void svm(void) {
    cl_svm_mem_flags grain = strcmp(argument, "fine") ? 0 : CL_MEM_SVM_FINE_GRAIN_BUFFER;
    int *shared = clSVMAlloc(context, CL_MEM_READ_WRITE | grain, sizeof ramp, 0), bonus = 5;
    cl_kernel kernel = strcmp(argument, "pointers") ? add : clCreateKernel(program, "chase", NULL);
    if (!grain) OK(clEnqueueSVMMap(queue, CL_TRUE, CL_MAP_WRITE, shared, sizeof ramp, 0, NULL, NULL));
    for (int i = 0; i < N; i++) shared[i] = 3 * i;
    if (kernel != add) *(int **)shared = shared + 9;
    if (!grain) OK(clEnqueueSVMUnmap(queue, shared, 0, NULL, NULL));
    PASS(kernel, 0, sum);
    OK(clSetKernelArgSVMPointer(kernel, 1, shared));
    if (kernel == add) PASS(add, 2, bonus);
    launch(queue, kernel, kernel == add ? N : 1, NULL, NULL);
    read_from(sum, CL_TRUE, got, NULL);
    OK(clEnqueueSVMMemcpy(queue, CL_TRUE, got, shared + 4, 32, 0, NULL, NULL));
    clSVMFree(context, shared);
}

static void *signal_later(void *gate) {
    usleep(200000);
    add_on(queue, 1000, NULL, NULL); /* behind the read that is waiting, so not in its result */
    OK(clSetUserEventStatus(gate, CL_COMPLETE));
    return NULL;
}

static void threads(void) {
    cl_event gate = clCreateUserEvent(context, NULL);
    pthread_t other;
    add_on(queue, 1, &gate, NULL);
    pthread_create(&other, NULL, signal_later, gate);
    if (strcmp(argument, "finish") == 0) OK(clFinish(queue));
    else read_from(sum, CL_TRUE, got, NULL);
    pthread_join(other, NULL);
    read_from(sum, CL_TRUE, got, NULL);
}

static void *churn(void *seed) {
    cl_command_queue own = clCreateCommandQueue(context, device, 0, NULL);
    for (int round = 0; round < 100; round++) {
        int value[4] = {round, (int)(size_t)seed}, back[4];
        cl_event read;
        cl_mem mine = buffer_of(value, sizeof value);
        OK(clEnqueueReadBuffer(own, mine, round % 2, 0, sizeof back, back, 0, NULL, &read));
        OK(clWaitForEvents(1, &read));
        OK(clReleaseEvent(read));
        OK(clReleaseMemObject(mine));
    }
    return NULL;
}

static void crowd(void) {
    pthread_t all[4];
    for (size_t at = 0; at < 4; at++) pthread_create(&all[at], NULL, churn, (void *)at);
    for (size_t at = 0; at < 4; at++) pthread_join(all[at], NULL);
}

static void gated(void) {
    cl_event gate = clCreateUserEvent(context, NULL), done;
    cl_int status = CL_QUEUED;
    add_on(queue, 1, &gate, &done);
    read_from(sum, CL_FALSE, got, NULL);
    if (!*argument) OK(clSetUserEventStatus(gate, CL_COMPLETE));
    while (strcmp(argument, "polled") == 0 && status != CL_COMPLETE && usleep(1000) == 0)
        OK(clGetEventInfo(done, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status, &status, NULL));
    OK(clFinish(queue));
}

static void hang(void) {
    launch(queue, kernel_on("spin", sum), 1, NULL, NULL);
    puts("waiting");
    fflush(stdout);
    OK(clFinish(queue));
}

static void crash(void) {
    cl_kernel stray = kernel_on("stray", sum);
    cl_long far = 1L << 58;
    PASS(stray, 1, far);
    launch(queue, stray, 1, NULL, NULL);
    if (strcmp(argument, "asleep") == 0) sleep(60);
    OK(clFinish(queue));
}

static void endless(void) {
    for (;; usleep(20000)) read_from(sum, CL_TRUE, got, NULL);
}

static void killed(void) {
    plain();
    if (*argument) abort();
    raise(SIGKILL);
}

/* Nothing makes the read wait for the kernel, so it nearly always comes too early. */
static void race(void) {
    cl_command_queue other = clCreateCommandQueue(context, device, 0, NULL);
    cl_kernel slow = kernel_on("slow", sum);
    int rounds = 200000000;
    PASS(slow, 1, rounds);
    launch(other, slow, 1, NULL, NULL);
    OK(clFlush(other));
    read_from(sum, CL_TRUE, got, NULL);
    puts(got[0] ? "in time" : "too early");
    OK(clFinish(other));
    read_from(terms, CL_TRUE, got, NULL);
}

static void errors(void) {
    cl_int code;
    clCreateKernel(program, "absent", &code);
    if (clEnqueueWriteBuffer(queue, sum, CL_TRUE, 0, 1L << 31, ramp, 0, NULL, NULL) == CL_SUCCESS) exit(1);
    if (clSetKernelArg(add, 9, sizeof code, &code) == CL_SUCCESS) exit(1);
    plain();
}

/* Tries what drivers refuse in different ways, or not at all. */
static void probes(void) {
    cl_image_format format = {CL_INTENSITY, CL_FLOAT};
    cl_image_desc shape = {CL_MEM_OBJECT_IMAGE2D, 4, 4};
    clCreateImage(context, CL_MEM_READ_ONLY, &format, &shape, NULL, NULL);
    const char *text = "#ifdef cl_intel_subgroups\nkernel void fast(void) {}\n#endif\nkernel void plain(void) {}";
    const char *options[] = {"-no-such-option", "-auto-prefetch-level=0", ""};
    for (int at = 0; at < 3; at++) {
        cl_program tried = clCreateProgramWithSource(context, 1, &text, NULL, NULL);
        clBuildProgram(tried, 0, NULL, options[at], NULL, NULL);
        clCreateKernel(tried, "fast", NULL);
    }
    plain();
}

static void appends(void) {
    const char *text = "kernel void tally(global int *n) { atomic_inc(n); }\n"
                       "kernel void append(global int *list) { list[atomic_inc(list) + 1] = get_global_id(0); }";
    build_instead(text, NULL);
    launch(queue, kernel_on("tally", sum), N, NULL, NULL);
    read_from(sum, CL_TRUE, got, NULL);
    launch(queue, kernel_on("append", terms), N - 1, NULL, NULL);
    read_from(terms, CL_TRUE, got, NULL);
}

static void includes(void) {
    const char *text = "#include <outer.h>\n#include \"near.h\"\n"
                       "kernel void mark(global int *out) { out[get_global_id(0)] = INNER + NEAR; }\n";
    build_instead(text, argument);
    launch(queue, kernel_on("mark", sum), N, NULL, NULL);
    read_from(sum, CL_TRUE, got, NULL);
}

static void binary(void) {
    size_t size;
    OK(clGetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizeof size, &size, NULL));
    const unsigned char *bytes = malloc(size);
    OK(clGetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof bytes, &bytes, NULL));
    program = clCreateProgramWithBinary(context, 1, &device, &size, &bytes, NULL, NULL);
    OK(clBuildProgram(program, 0, NULL, NULL, NULL, NULL));
    add = clCreateKernel(program, "add", NULL);
    plain();
}

static void extension(void) {
    cl_int (*limit)(cl_mem, cl_mem) = clGetExtensionFunctionAddressForPlatform(platform, "clSetContentSizeBufferPoCL");
    OK(limit(sum, terms));
    read_from(terms, CL_TRUE, got, NULL);
}

int main(int count, char **words) {
#define SCENE(name) {#name, name},
    struct { const char *name; void (*play)(void); } scenes[] = {
        SCENE(plain) SCENE(launches) SCENE(rounds) SCENE(late_reads) SCENE(doubtful_reads) SCENE(half_written)
        SCENE(addresses) SCENE(thirds) SCENE(maps) SCENE(shapes) SCENE(svm) SCENE(threads) SCENE(crowd)
        SCENE(gated) SCENE(hang) SCENE(crash) SCENE(endless) SCENE(killed) SCENE(race) SCENE(errors)
        SCENE(includes) SCENE(binary) SCENE(extension) SCENE(one_argument) SCENE(unordered)
        SCENE(broken_build) SCENE(module) SCENE(mapped_image) SCENE(all_kernels) SCENE(probes)
        SCENE(appends)};
    argument = count > 2 ? words[2] : "";
    if (strcmp(argument, "forked") == 0 && fork()) return wait(NULL) < 0;
    for (int i = 0; i < N; i++) ramp[i] = i;
    start(source, NULL);
    sum = buffer_of(zeros, sizeof zeros);
    terms = buffer_of(ramp, sizeof ramp);
    add = clCreateKernel(program, "add", NULL);
    for (size_t at = 0; at < sizeof scenes / sizeof *scenes; at++)
        if (strcmp(words[1], scenes[at].name) == 0) return scenes[at].play(), 0;
    return 2;
}
