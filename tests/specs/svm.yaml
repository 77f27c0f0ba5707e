# Passes on: intel
clrepro: 1
title: Shared virtual memory, pipes, sub-groups, timers and a device queue
requires: {svm: coarse, opencl: "2.1"}
programs:
  main:
    options: -cl-std=CL2.0
    code: |
      kernel void follow(global int *global *table, write_only pipe int line) { write_pipe(line, table[0] + 1); }
      kernel void drain(read_only pipe int line, global int *out) { read_pipe(line, out); }
steps:
  - {call: clSVMAlloc, args: {flags: CL_MEM_READ_WRITE, size: 16, alignment: 64}, result: values}
  - {call: clSVMAlloc, args: {flags: CL_MEM_READ_WRITE, size: 8}, result: table}
  - {call: clEnqueueSVMMemFill, args: {svm_ptr: values, pattern: {int: 5}}}
  - {call: clEnqueueSVMMemcpy, args: {blocking_copy: true, dst_ptr: {of: values, offset: 8}, src_ptr: {type: int, data: [42]}}}
  - {call: clEnqueueSVMMemcpy, args: {blocking_copy: true, dst_ptr: table, src_ptr: [{of: values, offset: 4}]}}
  - {call: clEnqueueSVMMigrateMem, args: {svm_pointers: [values, table], sizes: [16, 0], event: moved}}
  - {wait: moved}
  - {query: CL_EVENT_COMMAND_TYPE, of: moved, expect: CL_COMMAND_SVM_MIGRATE_MEM}
  - {call: clCreatePipe, args: {pipe_packet_size: 4, pipe_max_packets: 8}, result: line}
  - {query: CL_PIPE_MAX_PACKETS, of: line, expect: 8}
  - {call: clSetKernelArgSVMPointer, args: {kernel: follow, arg_index: 0, arg_value: table}}
  - {call: clSetKernelArg, args: {kernel: follow, arg_index: 1, arg_value: line}}
  - {call: clSetKernelExecInfo, args: {kernel: follow, param_name: CL_KERNEL_EXEC_INFO_SVM_PTRS, param_value: [values]}}
  - {kernel: follow, global: 1}
  - {kernel: drain, args: [line, values], global: 1}
  - {call: clEnqueueSVMMap, args: {blocking_map: true, flags: CL_MAP_READ, svm_ptr: values}}
  - {verify: values, type: int, expect: [42, 5, 42, 5]}
  - {call: clEnqueueSVMUnmap, args: {svm_ptr: values}}
  - {call: clEnqueueSVMFree, args: {svm_pointers: [values], event: freed}}
  - {wait: freed}
  - {query: CL_EVENT_COMMAND_TYPE, of: freed, expect: CL_COMMAND_SVM_FREE}
  - {call: clSVMFree, args: {svm_pointer: table}}
  - call: clGetKernelSubGroupInfo
    args: {kernel: drain, param_name: CL_KERNEL_SUB_GROUP_COUNT_FOR_NDRANGE, input_value: {ulong: 1}, param_value: {expect: 1}}
  - {call: clGetHostTimer, args: {host_timestamp: before}}
  - {call: clGetDeviceAndHostTimer, args: {device_timestamp: {expect: {at_least: 1}}, host_timestamp: {expect: {at_least: before}}}}
  - call: clCreateCommandQueueWithProperties
    args: {properties: {CL_QUEUE_PROPERTIES: [CL_QUEUE_ON_DEVICE, CL_QUEUE_ON_DEVICE_DEFAULT, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE]}}
    result: inner
  - {call: clSetDefaultDeviceCommandQueue, args: {command_queue: inner}}
  - {query: CL_QUEUE_DEVICE_DEFAULT, of: queue, expect: inner}
