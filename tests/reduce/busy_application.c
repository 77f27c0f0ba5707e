/* Runs the kernel of the uneven-loop bundle, given its path, amid other work. PoCL gets it wrong. */
#include "../capture/programs/common.h"

static char source[1 << 16] =
    "kernel void stir(global int *to) { to[get_global_id(0)] = to[get_global_id(0)] / 2 + 3; }\n";

static void other_work(cl_command_queue on, cl_kernel stir, int rounds) {
    static int data[64] = {1, 2, 3};
    for (int round = 0; round < rounds; round++) {
        cl_mem scratch = buffer_of(data, sizeof data);
        cl_event stirred;
        PASS(stir, 0, scratch);
        launch(on, stir, 64, NULL, &stirred);
        OK(clEnqueueReadBuffer(on, scratch, CL_TRUE, 0, sizeof data, data, 1, &stirred, NULL));
        OK(clReleaseEvent(stirred));
        OK(clReleaseMemObject(scratch));
    }
}

int main(int count, char **words) {
    static int out[2];
    size_t items = 2;
    int never = 8;
    if (count < 2 || !fread(source + strlen(source), 1, 1 << 15, fopen(words[1], "rb"))) return 2;
    start(source, NULL);
    cl_command_queue side = clCreateCommandQueue(context, device, 0, NULL);
    cl_kernel stir = clCreateKernel(program, "stir", NULL), stairs = clCreateKernel(program, "stairs", NULL);
    other_work(queue, stir, 10);
    cl_mem buffer = buffer_of(out, sizeof out);
    PASS(stairs, 0, buffer);
    PASS(stairs, 1, never);
    OK(clEnqueueNDRangeKernel(queue, stairs, 1, NULL, &items, &items, 0, NULL, NULL));
    other_work(side, stir, 10);
    OK(clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, sizeof out, out, 0, NULL, NULL));
    other_work(queue, stir, 10);
    OK(clReleaseKernel(stir));
    OK(clReleaseKernel(stairs));
    OK(clReleaseMemObject(buffer));
    OK(clReleaseCommandQueue(side));
    OK(clReleaseCommandQueue(queue));
    OK(clReleaseProgram(program));
    OK(clReleaseContext(context));
    return 0;
}
