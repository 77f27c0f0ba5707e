/* Doubles four numbers on every device of every platform. `everywhere NAME` hangs on that platform. */
#include "common.h"

int main(int count, char **words) {
    const char *source = "kernel void twice(global int *values) { values[get_global_id(0)] *= 2; }";
    cl_platform_id platforms[8];
    cl_uint found;
    OK(clGetPlatformIDs(8, platforms, &found));
    for (cl_uint at = 0; at < found; at++) {
        char name[256];
        cl_device_id devices[8];
        size_t size;
        cl_context_properties properties[] = {CL_CONTEXT_PLATFORM, (cl_context_properties)platforms[at], 0};
        OK(clGetPlatformInfo(platforms[at], CL_PLATFORM_NAME, sizeof name, name, NULL));
        context = clCreateContextFromType(properties, CL_DEVICE_TYPE_ALL, NULL, NULL, NULL);
        OK(clGetContextInfo(context, CL_CONTEXT_DEVICES, sizeof devices, devices, &size));
        for (cl_device_id *each = devices; each < devices + size / sizeof *devices; each++) {
            int values[4] = {1, 2, 3, 4};
            program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
            OK(clBuildProgram(program, 1, each, NULL, NULL, NULL));
            queue = clCreateCommandQueue(context, *each, 0, NULL);
            cl_mem buffer = buffer_of(values, sizeof values);
            cl_kernel twice = clCreateKernel(program, "twice", NULL);
            cl_event gate = count > 1 && strstr(name, words[1]) ? clCreateUserEvent(context, NULL) : NULL;
            PASS(twice, 0, buffer);
            launch(queue, twice, 4, gate ? &gate : NULL, NULL);
            OK(clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, sizeof values, values, 0, NULL, NULL));
        }
    }
    return 0;
}
