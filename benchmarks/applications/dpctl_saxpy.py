"""Runs two kernels through SYCL, on shared, host and device USM, and checks the results."""

import ctypes

import dpctl
import dpctl.memory
import dpctl.program
import numpy as np

COUNT = 4096
SOURCE = """
kernel void saxpy(global float *y, global const float *x, float a) {
    y[get_global_id(0)] += a * x[get_global_id(0)];
}
kernel void truncate(global int *whole, global const float *y) {
    whole[get_global_id(0)] = (int)y[get_global_id(0)];
}
"""

queue = dpctl.SyclQueue("opencl")
program = dpctl.program.create_program_from_source(queue, SOURCE)
saxpy, truncate = map(program.get_sycl_kernel, ("saxpy", "truncate"))

on_host = dpctl.memory.MemoryUSMHost(4 * COUNT, queue=queue)
shared = dpctl.memory.MemoryUSMShared(4 * COUNT, queue=queue)
on_device = dpctl.memory.MemoryUSMDevice(4 * COUNT, queue=queue)
x, y = (np.ndarray(COUNT, np.float32, memory) for memory in (on_host, shared))
x[:], y[:] = np.arange(COUNT), 0.25

for factor in (2, 3):
    queue.submit(saxpy, [shared, on_host, ctypes.c_float(factor)], [COUNT])
    y[0] += 1
queue.submit(truncate, [on_device, shared], [COUNT])
whole = on_device.copy_to_host().view(np.int32)

assert (y[1:] == 5 * x[1:] + 0.25).all() and y[0] == 2.25
assert (whole == y.astype(np.int32)).all()
