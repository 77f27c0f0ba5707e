clrepro: 1
title: A command buffer can be finalized twice
description: The extension has asked for CL_INVALID_OPERATION here since its revision 0.9.1.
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
  - {id: again, call: clFinalizeCommandBufferKHR, args: {command_buffer: batch}, returns: CL_INVALID_OPERATION}
observed: {symptom: error, step: again, error: CL_SUCCESS}
