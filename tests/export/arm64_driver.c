/* Just enough of an OpenCL library to run a spec without kernels. A flush crashes, and a barrier hangs. */
#include <stddef.h>

char *strcpy(char *, const char *);
size_t strlen(const char *);
int pause(void);

enum { PLATFORM_VERSION = 0x901, PLATFORM_NAME, DEVICE_NAME = 0x102B, DRIVER_VERSION = 0x102D, DEVICE_VERSION = 0x102F };

static void *object; /* every handle points here, at an empty dispatch table */

static int list(void **items, unsigned *count) { return *items = &object, *count = 1, 0; }
static void *make(int *status) { return *status = 0, &object; }

static int answer(unsigned query, char *value, size_t *size)
{
    const char *text = query == PLATFORM_NAME || query == DEVICE_NAME ? "Board" : query == DRIVER_VERSION ? "1.0"
        : query == PLATFORM_VERSION || query == DEVICE_VERSION ? "OpenCL 1.2" : NULL;
    return text ? (*size = strlen(strcpy(value, text)) + 1, 0) : -30;
}

int clGetPlatformIDs(unsigned room, void **items, unsigned *count) { return list(items, count); }
int clGetDeviceIDs(void *platform, long type, unsigned room, void **items, unsigned *count) { return list(items, count); }
int clGetPlatformInfo(void *platform, unsigned query, size_t room, char *value, size_t *size) { return answer(query, value, size); }
int clGetDeviceInfo(void *device, unsigned query, size_t room, char *value, size_t *size) { return answer(query, value, size); }
void *clCreateContext(void *properties, unsigned count, void *devices, void *callback, void *data, int *status) { return make(status); }
void *clCreateCommandQueue(void *context, void *device, long properties, int *status) { return make(status); }
int clReleaseCommandQueue(void *queue) { return 0; }
int clReleaseContext(void *context) { return 0; }
int clEnqueueBarrierWithWaitList(void *queue, unsigned count, void *waits, void *event) { for (;;) pause(); }
int clFlush(void *queue) { return *(volatile int *)8; }
int clFinish(void *queue) { return 0; }
