/* Applications that use USM, command buffers and extensions that capture does not know. The argument picks one. */
#include "common.h"
#include <unistd.h>

typedef void *(*makes)();
typedef cl_int (*does)();
#define MAKE(name, ...) ((makes)clGetExtensionFunctionAddressForPlatform(platform, #name))(__VA_ARGS__)
#define DO(name, ...) ((does)clGetExtensionFunctionAddressForPlatform(platform, #name))(__VA_ARGS__)
#define ZERO ((size_t)0)
#define SIZE ((size_t)16)

static cl_kernel bump;

static int *shared(void) { return MAKE(clSharedMemAllocINTEL, context, device, NULL, SIZE, 0, NULL); }

static void bump_at(cl_command_queue on, int *address, size_t items, cl_event *event) {
    OK(DO(clSetKernelArgMemPointerINTEL, bump, 0, address));
    launch(on, bump, items, NULL, event);
}

/* The host writes between launches. It also writes a zero, which fresh memory may hold by chance. */
static void usm(void) {
    int *numbers = MAKE(clHostMemAllocINTEL, context, NULL, SIZE, 64, NULL), out[4];
    int *on_device = MAKE(clDeviceMemAllocINTEL, context, device, NULL, SIZE, 0, NULL);
    for (int at = 0; at < 4; at++) numbers[at] = at;
    bump_at(queue, numbers + 1, 3, NULL);
    OK(clFinish(queue));
    numbers[3] = 40;
    OK(DO(clEnqueueMemcpyINTEL, queue, CL_FALSE, on_device, numbers, SIZE, 0, NULL, NULL));
    bump_at(queue, on_device, 4, NULL);
    OK(DO(clEnqueueMemcpyINTEL, queue, CL_TRUE, out, on_device, SIZE, 0, NULL, NULL));
    OK(DO(clMemBlockingFreeINTEL, context, numbers));
    OK(DO(clMemFreeINTEL, context, on_device));
}

/* The launch is over at a wait for another queue, which tells the application nothing. */
static void early(void) {
    cl_command_queue other = clCreateCommandQueue(context, device, 0, NULL);
    bump_at(queue, shared(), 4, NULL);
    OK(clFlush(queue));
    usleep(500000);
    OK(clFinish(other));
    OK(clFinish(queue));
}

/* Neither the host's write behind the launch nor the rest of the device memory can be known to a spec. */
static void unseen(void) {
    int *numbers = shared(), out[4];
    int *on_device = MAKE(clDeviceMemAllocINTEL, context, device, NULL, SIZE, 64, NULL);
    cl_event gate = clCreateUserEvent(context, NULL);
    OK(DO(clSetKernelArgMemPointerINTEL, bump, 0, numbers));
    launch(queue, bump, 4, &gate, NULL);
    numbers[0] = 9;
    OK(clSetUserEventStatus(gate, CL_COMPLETE));
    bump_at(queue, on_device, 4, NULL);
    OK(DO(clEnqueueMemcpyINTEL, queue, CL_TRUE, out, on_device, SIZE, 0, NULL, NULL));
}

static void pointers(void) {
    int **holder = (int **)shared(), *plain = shared();
    holder[0] = plain;
    bump_at(queue, (int *)holder + 2, 1, NULL);
    bump_at(queue, plain, 4, NULL);
    OK(clFinish(queue));
}

/* It calls clCommandFillBufferKHR as the revisions before 0.9.5 have it, or as the later ones do. */
static void record(int is_older, int has_unknown_command) {
    int seven = 7, out[4];
    size_t items = 2;
    cl_uint filled;
    cl_mem numbers = buffer_of(NULL, SIZE);
    void *batch = MAKE(clCreateCommandBufferKHR, 1, &queue, NULL, NULL);
    if (is_older) OK(DO(clCommandFillBufferKHR, batch, NULL, numbers, &seven, sizeof seven, ZERO, SIZE, 0, NULL, &filled, NULL));
    else OK(DO(clCommandFillBufferKHR, batch, NULL, NULL, numbers, &seven, sizeof seven, ZERO, SIZE, 0, NULL, &filled, NULL));
    PASS(bump, 0, numbers);
    OK(DO(clCommandNDRangeKernelKHR, batch, NULL, NULL, bump, 1, NULL, &items, NULL, 1, &filled, NULL, NULL));
    if (has_unknown_command)
        OK(DO(clCommandWriteBufferPOCL, batch, NULL, numbers, ZERO, sizeof seven, &seven, 0, NULL, NULL, NULL));
    OK(DO(clFinalizeCommandBufferKHR, batch));
    if (!is_older) DO(clFinalizeCommandBufferKHR, batch);
    OK(DO(clEnqueueCommandBufferKHR, 0, NULL, batch, 0, NULL, NULL));
    OK(clEnqueueReadBuffer(queue, numbers, CL_TRUE, 0, SIZE, out, 0, NULL, NULL));
    OK(DO(clReleaseCommandBufferKHR, batch));
}

/* An unknown command writes memory and makes events, by which alone the application learns what it may free. */
static void unknown(void) {
    size_t origin[3] = {0}, region[3] = {SIZE, 1, 1};
    int *target = shared(), values[4] = {1, 2, 3, 4};
    cl_event event;
    for (int round = 0; round < 20; round++) {
        int *brief = shared();
        bump_at(queue, brief, 4, &event);
        OK(clReleaseEvent(event));
        OK(DO(clEnqueueSVMMemcpyRectPOCL, queue, CL_FALSE, target, values, origin, origin, region, ZERO, ZERO, ZERO,
              ZERO, 0, NULL, &event));
        OK(clWaitForEvents(1, &event));
        OK(clReleaseEvent(event));
        OK(DO(clMemFreeINTEL, context, brief));
    }
    bump_at(queue, target, 4, NULL);
    OK(clFinish(queue));
}

int main(int argc, char **argv) {
    start("kernel void bump(global int *p) { p[get_global_id(0)] += 1; }", NULL);
    bump = clCreateKernel(program, "bump", NULL);
    const char *scene = argv[argc - 1];
    if (!strcmp(scene, "usm")) usm();
    else if (!strcmp(scene, "early")) early();
    else if (!strcmp(scene, "unseen")) unseen();
    else if (!strcmp(scene, "pointers")) pointers();
    else if (!strcmp(scene, "unknown")) unknown();
    else record(!strcmp(scene, "older") || !strcmp(scene, "unknown-recorded"), !strcmp(scene, "unknown-recorded"));
}
