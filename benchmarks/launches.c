/* The baseline of speed.py: the calls of its `repeat`, written by hand. */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <stdlib.h>

int main(int argc, char **argv)
{
    const char *source = "kernel void bump(global int *a) { a[0] += 1; }";
    int launches = argc > 1 ? atoi(argv[1]) : 0, total = 0;
    size_t one = 1;
    cl_platform_id platform;
    cl_device_id device;
    clGetPlatformIDs(1, &platform, NULL);
    clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL);
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
    clBuildProgram(program, 1, &device, NULL, NULL, NULL);
    cl_command_queue queue = clCreateCommandQueue(context, device, 0, NULL);
    cl_mem a = clCreateBuffer(context, CL_MEM_READ_WRITE | CL_MEM_COPY_HOST_PTR, sizeof total, &total, NULL);
    cl_kernel bump = clCreateKernel(program, "bump", NULL);
    for (int round = 0; round < launches; round++) {
        clSetKernelArg(bump, 0, sizeof a, &a);
        clEnqueueNDRangeKernel(queue, bump, 1, NULL, &one, NULL, 0, NULL, NULL);
    }
    clEnqueueReadBuffer(queue, a, CL_TRUE, 0, sizeof total, &total, 0, NULL, NULL);
    clFinish(queue);
    return total != launches;
}
