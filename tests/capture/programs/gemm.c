/* One matrix product through CLBlast. */
#include "common.h"
#include <clblast_c.h>

enum { N = 24 };

int main(void) {
    static float a[N * N], b[N * N], c[N * N];
    for (int i = 0; i < N * N; i++) a[i] = i / 7.0f, b[i] = 1.0f / (1 + i % 11);
    start("kernel void unused(void) {}", NULL);
    cl_mem left = buffer_of(a, sizeof a), right = buffer_of(b, sizeof b), product = buffer_of(c, sizeof c);
    cl_event done;
    OK(CLBlastSgemm(CLBlastLayoutRowMajor, CLBlastTransposeNo, CLBlastTransposeNo, N, N, N, 1, left, 0, N, right, 0, N,
                    0, product, 0, N, &queue, &done));
    OK(clWaitForEvents(1, &done));
    OK(clEnqueueReadBuffer(queue, product, CL_TRUE, 0, sizeof c, c, 0, NULL, NULL));
    return 0;
}
