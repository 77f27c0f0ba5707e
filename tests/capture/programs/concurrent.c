/* Applications with threads and callbacks. The first argument names one. */
#include "common.h"
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

enum { N = 16, THREADS = 3, ROUNDS = 8 };
static cl_kernel shared_kernel;
static cl_mem total;
static atomic_int calls;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t barrier;

static cl_mem zeros(void) { return buffer_of((int[N]){0}, N * sizeof(int)); }

static void add(cl_command_queue on, cl_kernel kernel, cl_mem to, int term, cl_event *after, cl_event *event) {
    PASS(kernel, 0, to);
    PASS(kernel, 1, term);
    launch(on, kernel, N, after, event);
}

static void read_back(cl_command_queue on, cl_mem from) {
    int values[N];
    OK(clEnqueueReadBuffer(on, from, CL_TRUE, 0, sizeof values, values, 0, NULL, NULL));
}

static void await(int count) {
    while (calls < count) usleep(500);
}

static void together(void *(*work)(void *)) {
    pthread_t all[THREADS];
    pthread_barrier_init(&barrier, NULL, THREADS);
    for (size_t at = 0; at < THREADS; at++) pthread_create(&all[at], NULL, work, (void *)(at + 1));
    for (size_t at = 0; at < THREADS; at++) pthread_join(all[at], NULL);
}

/* Each thread has a kernel and a buffer of its own, on one queue. The main thread reads the buffers. */
static cl_mem results[THREADS + 1];
static void *work_apart(void *number) {
    pthread_barrier_wait(&barrier);
    cl_kernel kernel = clCreateKernel(program, "stir", NULL);
    cl_mem mine = results[(size_t)number] = zeros();
    for (int round = 0; round < ROUNDS; round++) {
        add(queue, kernel, mine, (int)(size_t)number, NULL, NULL);
        OK(clFinish(queue));
    }
    OK(clReleaseKernel(kernel));
    return NULL;
}

static void apart(void) {
    together(work_apart);
    for (int at = 1; at <= THREADS; at++) read_back(queue, results[at]);
}

/* One kernel and one buffer under a lock, with steps whose order shows in the result. */
static void *work_locked(void *number) {
    cl_command_queue own = clCreateCommandQueue(context, device, 0, NULL);
    pthread_barrier_wait(&barrier);
    for (int round = 0; round < ROUNDS; round++) {
        pthread_mutex_lock(&lock);
        add(own, shared_kernel, total, (int)(size_t)number, NULL, NULL);
        OK(clFinish(own));
        pthread_mutex_unlock(&lock);
        usleep(300);
    }
    OK(clReleaseCommandQueue(own));
    return NULL;
}

static void locked(void) {
    together(work_locked);
    read_back(queue, total);
}

/* One thread enqueues, a second waits for that, and a third reads through another queue. */
static void *work_in_relay(void *number) {
    cl_command_queue own = clCreateCommandQueue(context, device, 0, NULL);
    for (int round = 0; round < ROUNDS * THREADS; round++) {
        if (round % THREADS + 1 == (int)(size_t)number) {
            if (round % THREADS == 0) add(queue, shared_kernel, total, 1, NULL, NULL);
            if (round % THREADS == 1) OK(clFinish(queue));
            if (round % THREADS == 2) read_back(own, total);
        }
        OK(clRetainContext(context));
        OK(clFinish(own));
        OK(clReleaseContext(context));
        pthread_barrier_wait(&barrier);
    }
    return NULL;
}

static void relay(void) { together(work_in_relay); }

static void count(cl_event event, cl_int status, void *data) { calls++; }
static void count_buffer(cl_mem buffer, void *data) { calls++; }

static void go_on(cl_event event, cl_int status, void *data) {
    add(queue, shared_kernel, total, 2, NULL, NULL);
    OK(clFlush(queue));
    OK(clReleaseEvent(event));
    calls++;
}

/* A callback enqueues the next launch. */
static void follow_up(void) {
    for (int round = 1; round <= ROUNDS; round++) {
        cl_event done;
        add(queue, shared_kernel, total, 1, NULL, &done);
        OK(clSetEventCallback(done, CL_COMPLETE, go_on, NULL));
        OK(clFlush(queue));
        await(round);
        OK(clFinish(queue));
    }
    read_back(queue, total);
}

static void go_on_later(cl_event event, cl_int status, void *data) {
    pthread_mutex_lock(&lock);
    go_on(event, status, data);
    pthread_mutex_unlock(&lock);
}

/* The main thread holds the callback up with a lock, and meanwhile uses the same kernel. */
static void held_up(void) {
    cl_event done, gate = clCreateUserEvent(context, NULL), slow;
    cl_command_queue other = clCreateCommandQueue(context, device, 0, NULL);
    launch(other, clCreateKernel(program, "idle", NULL), 1, &gate, &done);
    pthread_mutex_lock(&lock);
    OK(clSetEventCallback(done, CL_COMPLETE, go_on_later, NULL));
    OK(clSetUserEventStatus(gate, CL_COMPLETE));
    OK(clFlush(other));
    add(queue, shared_kernel, total, 1, NULL, &slow);
    pthread_mutex_unlock(&lock);
    await(1);
    read_back(queue, total);
}

/* What libraries do for each launch. */
static void tidy(void) {
    for (int round = 1; round <= ROUNDS; round++) {
        cl_event done;
        add(queue, shared_kernel, total, 1, NULL, &done);
        OK(clSetEventCallback(done, CL_COMPLETE, count, NULL));
        OK(clReleaseEvent(done));
    }
    read_back(queue, total);
    await(ROUNDS);
}

static void destructors(void) {
    for (int round = 1; round <= ROUNDS; round++) {
        cl_mem brief = zeros();
        OK(clSetMemObjectDestructorCallback(brief, count_buffer, NULL));
        add(queue, shared_kernel, brief, 1, NULL, NULL);
        OK(clFinish(queue));
        OK(clReleaseMemObject(brief));
    }
    OK(clSetMemObjectDestructorCallback(total, count_buffer, NULL)); /* which is never released */
    for (int tries = 0; tries < 400 && calls < ROUNDS; tries++) usleep(500);
}

static void failure(void) {
    cl_event gate = clCreateUserEvent(context, NULL);
    OK(clSetEventCallback(gate, CL_COMPLETE, count, NULL));
    OK(clSetUserEventStatus(gate, -42));
}

static void *make_first_calls(void *number) {
    cl_platform_id own_platform;
    cl_device_id own_device;
    pthread_barrier_wait(&barrier);
    OK(clGetPlatformIDs(1, &own_platform, NULL));
    OK(clGetDeviceIDs(own_platform, CL_DEVICE_TYPE_ALL, 1, &own_device, NULL));
    clCreateContext(NULL, 1, &own_device, NULL, NULL, NULL);
    return NULL;
}

int main(int argc, char **argv) {
    if (strcmp(argv[1], "first") == 0) {
        together(make_first_calls);
        return 0;
    }
    start("kernel void stir(global uint *to, int term) { size_t i = get_global_id(0); to[i] = 3 * to[i] + term; }"
          "kernel void idle() {}",
          NULL);
    shared_kernel = clCreateKernel(program, "stir", NULL);
    total = zeros();
#define SCENE(name) if (strcmp(argv[1], #name) == 0) name();
    SCENE(apart) SCENE(locked) SCENE(relay) SCENE(follow_up) SCENE(held_up) SCENE(tidy) SCENE(destructors)
    SCENE(failure)
    return 0;
}
