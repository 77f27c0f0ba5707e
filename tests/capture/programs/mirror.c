/* Runs the kernel of the mirror-local bundle, given its path. PoCL 7.1 gets it wrong. */
#include "common.h"

int main(int count, char **words) {
    static char source[1 << 16];
    static int out[8];
    size_t items = 8;
    if (count < 2 || !fread(source, 1, sizeof source - 1, fopen(words[1], "rb"))) return 2;
    start(source, NULL);
    cl_mem buffer = buffer_of(out, sizeof out);
    cl_kernel kernel = clCreateKernel(program, "mirror", NULL);
    PASS(kernel, 0, buffer);
    OK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, &items, 0, NULL, NULL));
    OK(clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, sizeof out, out, 0, NULL, NULL));
    return 0;
}
