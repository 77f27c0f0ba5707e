clrepro: 1
title: The event of a command buffer has the wrong command type
programs:
  main: {code: "kernel void append(global int *p, int digit) { p[0] = p[0] * 10 + digit; }"}
buffers:
  number: {type: int, count: 16, data: {fill: 0}}
steps:
  - {call: clCreateCommandBufferKHR, result: batch}
  - {set_arg: append, index: 0, value: number}
  - {set_arg: append, index: 1, value: {int: 1}}
  - {call: clCommandNDRangeKernelKHR, args: {command_buffer: batch, kernel: append, global_work_size: [1]}}
  - {call: clFinalizeCommandBufferKHR, args: {command_buffer: batch}}
  - {call: clEnqueueCommandBufferKHR, args: {command_buffer: batch, event: ran}}
  - finish: queue
  - {id: type, query: CL_EVENT_COMMAND_TYPE, of: ran, expect: CL_COMMAND_COMMAND_BUFFER_KHR}
observed: {symptom: wrong-result, step: type}
