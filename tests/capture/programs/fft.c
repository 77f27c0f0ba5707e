/* One Fourier transform through clFFT. */
#include "common.h"
#include <clFFT.h>

int main(void) {
    static float samples[2 * 64];
    size_t length = 64;
    for (int i = 0; i < 128; i++) samples[i] = 1.0f / (1 + i % 9);
    start("kernel void unused(void) {}", NULL);
    clfftSetupData setup = {clfftVersionMajor, clfftVersionMinor, clfftVersionPatch, 0};
    clfftPlanHandle plan;
    cl_mem data = buffer_of(samples, sizeof samples);
    OK(clfftSetup(&setup));
    OK(clfftCreateDefaultPlan(&plan, context, CLFFT_1D, &length));
    OK(clfftBakePlan(plan, 1, &queue, NULL, NULL));
    OK(clfftEnqueueTransform(plan, CLFFT_FORWARD, 1, &queue, 0, NULL, NULL, &data, NULL, NULL));
    OK(clEnqueueReadBuffer(queue, data, CL_TRUE, 0, sizeof samples, samples, 0, NULL, NULL));
    OK(clfftDestroyPlan(&plan));
    return clfftTeardown();
}
