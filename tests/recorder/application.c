/* A customer's application, for Linux and Windows: `application [SOURCE OPTIONS] SCENE`.
 * Intel's CPU driver miscompiles `twice`. */
#include "common.h"

enum { ITEMS = 64 };

static const char *source =
    "kernel void scale(global float *values) { values[get_global_id(0)] *= 2; }\n"
    "kernel void overrun(global float *values) { values[get_global_id(0) + 1] = 1; }\n"
    "kernel void twice(global float *pairs, global const float *gains)\n"
    "{\n"
    "    int me = get_local_id(0);\n"
    "    float gain = gains[me], lo = pairs[me], hi = pairs[me + 64];\n"
    "    float sum = fma(gain, hi, lo), diff = fma(-gain, hi, lo);\n"
    "    barrier(CLK_LOCAL_MEM_FENCE);\n"
    "    pairs[me] = fma(gain, diff, sum);\n"
    "    pairs[me + 64] = fma(-gain, diff, sum);\n"
    "}\n";

static float values[2 * ITEMS];

static void run(const char *name, cl_mem first, cl_mem second, size_t items) {
    size_t group = ITEMS;
    cl_kernel kernel = clCreateKernel(program, name, NULL);
    PASS(kernel, 0, first);
    if (second) PASS(kernel, 1, second);
    OK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, &group, 0, NULL, NULL));
}

static void fetch(cl_mem buffer, size_t count) {
    OK(clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, count * sizeof *values, values, 0, NULL, NULL));
}

/* Passes data of which a compressor can make much, little and nothing. */
static void transfer(void) {
    enum { BYTES = 1 << 20 };
    static unsigned char bytes[BYTES];
    cl_mem buffer = buffer_of(NULL, BYTES);
    for (unsigned kind = 0, seed = 1; kind < 4; kind++) {
        for (unsigned at = 0; at < BYTES; at++) {
            seed = seed * 1664525 + 1013904223;
            unsigned choices[] = {at / 999, __builtin_clz(seed | 1), seed >> 24, at % 70001 < 300 ? seed >> 24 : at % 32767 % 251};
            bytes[at] = (unsigned char)choices[kind];
        }
        OK(clEnqueueWriteBuffer(queue, buffer, CL_TRUE, 0, BYTES, bytes, 0, NULL, NULL));
    }
}

int main(int count, char **words) {
    const char *scene = words[count - 1];
    for (int at = 0; at < 2 * ITEMS; at++) values[at] = (float)at;
    start(count > 3 ? words[1] : source, count > 3 ? words[2] : NULL);
    if (strcmp(scene, "build") == 0) return 0;
    if (strcmp(scene, "transfer") == 0) return transfer(), 0;
    cl_mem pairs = buffer_of(values, sizeof values), gains = buffer_of(values + 1, sizeof values / 2);
    run(strcmp(scene, "overrun") ? "scale" : "overrun", gains, NULL, ITEMS);
    if (strcmp(scene, "chained")) fetch(gains, ITEMS); /* which shows that the first launch is right */
    run("twice", pairs, gains, ITEMS);
    fetch(pairs, 2 * ITEMS);
    printf("%g\n", values[1]);
    run("scale", pairs, NULL, 2 * ITEMS);
    fetch(pairs, 2 * ITEMS);
    return 0;
}
