clrepro: 1
title: A recorded launch loses the arguments that it had when it was recorded
programs:
  main: {code: "kernel void append(global int *p, int digit) { p[0] = p[0] * 10 + digit; }"}
buffers:
  number: {type: int, count: 16, data: {fill: 0}}
steps:
  - {call: clCreateCommandBufferKHR, result: batch}
  - {set_arg: append, index: 0, value: number}
  - {set_arg: append, index: 1, value: {int: 1}}
  - {call: clCommandNDRangeKernelKHR, args: {command_buffer: batch, kernel: append, global_work_size: [1]}}
  - {set_arg: append, index: 1, value: {int: 2}}
  - {call: clCommandNDRangeKernelKHR, args: {command_buffer: batch, kernel: append, global_work_size: [1]}}
  - {call: clFinalizeCommandBufferKHR, args: {command_buffer: batch}}
  - {call: clEnqueueCommandBufferKHR, args: {command_buffer: batch}}
  - {id: digits, read: number, count: 1, expect: [12]}
observed: {symptom: wrong-result, step: digits}
