# Passes on: pocl-3.1, pocl-7.1
clrepro: 1
title: Recorded commands on images
buffers:
  flat: {type: uint, data: [1, 2]}
images:
  one: {size: [2, 1], order: r, channel: unsigned_int32}
  two: {size: [2, 1], order: r, channel: unsigned_int32}
steps:
  - {call: clCreateCommandBufferKHR, result: batch}
  - call: clCommandCopyBufferToImageKHR
    args: {command_buffer: batch, src_buffer: flat, dst_image: one, dst_origin: [0, 0, 0], region: [2, 1, 1]}
  - call: clCommandFillImageKHR
    args: {command_buffer: batch, image: one, fill_color: {uint4: [5, 0, 0, 0]}, origin: [1, 0, 0], region: [1, 1, 1]}
  - call: clCommandCopyImageKHR
    args: {command_buffer: batch, src_image: one, dst_image: two, src_origin: [0, 0, 0], dst_origin: [0, 0, 0], region: [2, 1, 1]}
  - call: clCommandCopyImageToBufferKHR
    args: {command_buffer: batch, src_image: two, dst_buffer: flat, src_origin: [0, 0, 0], region: [2, 1, 1]}
  - {call: clFinalizeCommandBufferKHR, args: {command_buffer: batch}}
  - {call: clEnqueueCommandBufferKHR, args: {command_buffer: batch}}
  - {read: flat, expect: [1, 5]}
