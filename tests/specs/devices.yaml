# Passes on: pocl-6.0
clrepro: 1
title: Two sub-devices share a context, and another context stays apart
env: {POCL_CPU_MAX_CU_COUNT: "2"}
buffers:
  outside: {type: int, data: [1]}
steps:
  - {call: clCreateSubDevices, args: {properties: [CL_DEVICE_PARTITION_BY_COUNTS, 1, 1], out_devices: [left, right], num_devices_ret: {expect: 2}}}
  - {query: CL_DEVICE_PARENT_DEVICE, of: right, expect: device}
  - {query: CL_DEVICE_MAX_COMPUTE_UNITS, of: left, expect: 1}
  - {call: clRetainDevice, args: {device: left}}
  - {query: CL_DEVICE_REFERENCE_COUNT, of: left, expect: 2}
  - {call: clReleaseDevice, args: {device: left}}
  - {query: CL_DEVICE_REFERENCE_COUNT, of: left, expect: 1}
  - {call: clCreateContext, args: {devices: [left, right]}, result: both}
  - {call: clCreateCommandQueue, args: {context: both, device: left}, result: on_left}
  - {call: clCreateCommandQueue, args: {context: both, device: right}, result: on_right}
  - {call: clCreateBuffer, args: {context: both, size: 8}, result: shared}
  - {write: shared, queue: on_left, type: int, data: [3, 4], event: written}
  - {read: shared, queue: on_right, after: written, type: int, expect: [3, 4]}
  - {read: outside, queue: on_left, returns: CL_INVALID_CONTEXT}
