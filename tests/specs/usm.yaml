# Passes on: pocl-5.0, pocl-6.0, pocl-7.1, intel
clrepro: 1
title: Intel's unified shared memory
programs:
  main:
    code: |
      kernel void twice(global int *out, global const int *in) {
          out[get_global_id(0)] = 2 * in[get_global_id(0)];
      }
buffers:
  on_host: {svm: usm_host, type: int, data: [1, 2, 3, 4]}
  on_device: {svm: usm_device, type: int, data: [5, 6, 7, 8]}
steps:
  - {call: clSharedMemAllocINTEL, args: {size: 32, alignment: 64}, result: block}
  - {query: CL_MEM_ALLOC_TYPE_INTEL, of: block, expect: CL_MEM_TYPE_SHARED_INTEL}
  - call: clGetMemAllocInfoINTEL
    args: {ptr: {of: block, offset: 4}, param_name: CL_MEM_ALLOC_BASE_PTR_INTEL, param_value: {expect: block}}
  - {store: block, type: int, data: {fill: 9}}
  - {kernel: twice, args: [block, on_host], global: 4}
  - {kernel: twice, args: [{of: block, offset: 16}, on_device], global: 3}
  - finish: queue
  - {verify: block, type: int, expect: [2, 4, 6, 8, 10, 12, 14, 9]}
  - {fill_buffer: on_device, offset: 1, count: 1, value: -1}
  - {copy: on_host, to: on_device, count: 1}
  - {read: on_device, expect: [1, -1, 7, 8]}
  - {call: clEnqueueMigrateMemINTEL, args: {ptr: block, flags: CL_MIGRATE_MEM_OBJECT_HOST}}
  - call: clSetKernelExecInfo
    args: {kernel: twice, param_name: CL_KERNEL_EXEC_INFO_INDIRECT_SHARED_ACCESS_INTEL, param_value: {uint: 1}}
  - {write: block, type: int, count: 2, data: [20, 21], blocking: false}
  - {call: clMemBlockingFreeINTEL, args: {ptr: block}}
  - finish: queue
  - release: [on_host, on_device]
