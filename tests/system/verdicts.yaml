# What each plain bug in bundles/ gives on each driver of tests/drivers.py. A driver that is not listed passes.
# Measured with plain OpenCL calls on x86-64 with AVX2. `nvidia` is an H200 with driver 580.178, on which the first
# two were not run. There `failed-event-wait` is a race in the driver, and sometimes passes.
untaken-return: {reproduced: [embedded, pocl-3.1, pocl-5.0, pocl-6.0]}
uneven-loop: {reproduced: [embedded, pocl-3.1, pocl-5.0, pocl-6.0, pocl-7.1]}
mirror-local: {reproduced: [pocl-7.1]}
fma-across-barrier: {reproduced: [intel]}
printf-long8: {reproduced: [embedded, pocl-3.1, pocl-5.0, pocl-6.0, nvidia]}
long-kernel-name: {reproduced: [embedded, pocl-3.1]}
struct-arg-size: {reproduced: [embedded, pocl-3.1, pocl-5.0, pocl-6.0, pocl-7.1]}
failed-event-wait: {reproduced: [embedded, pocl-3.1, pocl-5.0, pocl-6.0], different: [pocl-7.1, nvidia]}
