/* The calls of the failed-event-wait bundle. Prints what the wait and the finish return; PoCL 3.1 hangs. */
#include "common.h"

int main(void) {
    static int out[4];
    cl_event bumped;
    start("kernel void bump(global int *out) { out[get_global_id(0)] += 1; }", NULL);
    cl_mem buffer = buffer_of(out, sizeof out);
    cl_event gate = clCreateUserEvent(context, NULL);
    OK(clSetUserEventStatus(gate, -1));
    cl_kernel bump = clCreateKernel(program, "bump", NULL);
    PASS(bump, 0, buffer);
    launch(queue, bump, 4, &gate, &bumped);
    printf("%d ", clWaitForEvents(1, &bumped));
    printf("%d\n", clFinish(queue));
    return 0;
}
