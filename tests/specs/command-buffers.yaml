# Passes on: pocl-3.1, pocl-5.0, pocl-6.0, pocl-7.1, intel
clrepro: 1
title: Commands on buffers, recorded once and run, in each revision of the extension
programs:
  main: {code: "kernel void bump(global int *p) { p[get_global_id(0)] += 1; }"}
buffers:
  a: {type: int, count: 4}
  b: {type: int, count: 4}
steps:
  - {call: clCreateCommandBufferKHR, result: batch}
  - {query: CL_COMMAND_BUFFER_STATE_KHR, of: batch, expect: CL_COMMAND_BUFFER_STATE_RECORDING_KHR}
  - {call: clCommandFillBufferKHR, args: {command_buffer: batch, buffer: a, pattern: {int: 7}, size: 16, sync_point: filled}}
  - {set_arg: bump, index: 0, value: a}
  - call: clCommandNDRangeKernelKHR
    args: {command_buffer: batch, kernel: bump, global_work_size: [2], sync_point_wait_list: [filled]}
  - {call: clCommandBarrierWithWaitListKHR, args: {command_buffer: batch}}
  - {call: clCommandCopyBufferKHR, args: {command_buffer: batch, src_buffer: a, dst_buffer: b, size: 16}}
  - call: clCommandCopyBufferRectKHR
    args: {command_buffer: batch, src_buffer: a, dst_buffer: b, src_origin: [0, 0, 0], dst_origin: [12, 0, 0], region: [4, 1, 1]}
  - {call: clFinalizeCommandBufferKHR, args: {command_buffer: batch}}
  - {call: clRetainCommandBufferKHR, args: {command_buffer: batch}}
  - release: batch
  - {call: clEnqueueCommandBufferKHR, args: {command_buffer: batch, event: ran}}
  - wait: ran
  - {read: b, expect: [8, 8, 7, 8]}
  - release: [ran, batch]
