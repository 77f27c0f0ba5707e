/* Prints the devices of a context, offline ones too if given an argument, then fills a buffer and finishes. */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl_ext.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv)
{
    cl_platform_id platform;
    cl_device_id devices[16];
    cl_int code, seven = 7;
    cl_event filled;
    size_t size;
    char name[256];
    clGetPlatformIDs(1, &platform, NULL);
    cl_context_properties properties[] = {CL_CONTEXT_PLATFORM, (cl_context_properties)platform,
                                          argc > 1 ? CL_CONTEXT_OFFLINE_DEVICES_AMD : 0, argc > 1 ? atoi(argv[1]) : 0, 0};
    cl_context context = clCreateContextFromType(properties, CL_DEVICE_TYPE_ALL, NULL, NULL, &code);
    if (code)
        return printf("context %d\n", code), 1;
    clGetContextInfo(context, CL_CONTEXT_DEVICES, sizeof devices, devices, &size);
    for (size_t i = 0; i < size / sizeof *devices; i++) {
        clGetDeviceInfo(devices[i], CL_DEVICE_NAME, sizeof name, name, NULL);
        printf("%s\n", name);
    }
    cl_command_queue queue = clCreateCommandQueue(context, devices[0], 0, NULL);
    cl_mem buffer = clCreateBuffer(context, CL_MEM_READ_WRITE, 64, NULL, NULL);
    clEnqueueFillBuffer(queue, buffer, &seven, sizeof seven, 0, 64, 0, NULL, &filled);
    clEnqueueMarkerWithWaitList(queue, 1, &filled, NULL);
    code = clFinish(queue);
    printf("finish %d %d\n", code, clFinish(queue));
    return 0;
}
