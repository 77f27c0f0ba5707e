/* Plain C that also builds for Windows: `portable sums`, `portable crash` or `portable hang`. */
#include "common.h"

int main(int count, char **words) {
    int values[4] = {1, 2, 3, 4};
    cl_long far = strcmp(words[count - 1], "crash") ? 0 : (cl_long)1 << 40;
    start("kernel void twice(global int *values, long far) { values[far + get_global_id(0)] *= 2; }", NULL);
    cl_mem buffer = buffer_of(values, sizeof values);
    cl_kernel twice = clCreateKernel(program, "twice", NULL);
    cl_event gate = clCreateUserEvent(context, NULL);
    PASS(twice, 0, buffer);
    PASS(twice, 1, far);
    launch(queue, twice, 4, &gate, NULL);
    OK(clEnqueueReadBuffer(queue, buffer, CL_FALSE, 0, sizeof values, values, 0, NULL, NULL));
    if (strcmp(words[count - 1], "hang")) OK(clSetUserEventStatus(gate, CL_COMPLETE));
    OK(clFinish(queue));
    printf("%d %d %d %d\n", values[0], values[1], values[2], values[3]);
    return 0;
}
