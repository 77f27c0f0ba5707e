clrepro: 1
title: Each run of a command buffer leaks memory
programs:
  main: {code: "kernel void append(global int *p, int digit) { p[0] = p[0] * 10 + digit; }"}
buffers:
  number: {type: int, count: 16, data: {fill: 0}}
steps:
  - {call: clCreateCommandBufferKHR, result: batch}
  - {set_arg: append, index: 0, value: number}
  - {set_arg: append, index: 1, value: {int: 1}}
  - repeat: 20
    steps:
      - {call: clCommandNDRangeKernelKHR, args: {command_buffer: batch, kernel: append, global_work_size: [1]}}
  - {call: clFinalizeCommandBufferKHR, args: {command_buffer: batch}}
  - id: runs
    repeat: 3000
    leak: {at_most: 200}
    steps:
      # PoCL may take the buffer for pending for a moment after clFinish, which is not the point here.
      - {call: clEnqueueCommandBufferKHR, args: {command_buffer: batch}, returns: [CL_SUCCESS, CL_INVALID_OPERATION]}
      - finish: queue
observed: {symptom: leak, step: runs}
