# Passes on: pocl-5.0, intel
clrepro: 1
title: Recorded commands on SVM, which came with revision 0.9.4
buffers:
  a: {svm: coarse, type: int, count: 2}
  b: {svm: coarse, type: int, count: 2}
steps:
  - {call: clCreateCommandBufferKHR, result: batch}
  - {call: clCommandSVMMemFillKHR, args: {command_buffer: batch, svm_ptr: a, pattern: {int: 3}}}
  - {call: clCommandSVMMemcpyKHR, args: {command_buffer: batch, dst_ptr: b, src_ptr: a}}
  - {call: clFinalizeCommandBufferKHR, args: {command_buffer: batch}}
  - {call: clEnqueueCommandBufferKHR, args: {command_buffer: batch}}
  - {read: b, expect: [3, 3]}
