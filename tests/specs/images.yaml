# Passes on: pocl-3.1
clrepro: 1
title: Images through calls
requires: {images: true}
buffers:
  flat: {type: uint, count: 4, data: {fill: 0}}
steps:
  - call: clGetSupportedImageFormats
    args: {flags: CL_MEM_READ_WRITE, image_type: CL_MEM_OBJECT_IMAGE2D, image_formats: {count: 512}, num_image_formats: {expect: {at_least: 11}}}
  - call: clCreateImage2D
    args:
      flags: CL_MEM_COPY_HOST_PTR
      image_format: &bytes {image_channel_order: CL_RGBA, image_channel_data_type: CL_UNSIGNED_INT8}
      image_width: 2
      image_height: 2
      image_row_pitch: 12
      host_ptr: {type: uint, data: [1, 2, 99, 3, 4, 99]}
    result: old
  - {call: clCreateImage3D, args: {image_format: *bytes, image_width: 2, image_height: 2, image_depth: 2}, result: cube}
  - {query: CL_IMAGE_DEPTH, of: cube, expect: 2}
  - call: clCreateImageWithProperties
    args: {image_format: *bytes, image_desc: {image_type: CL_MEM_OBJECT_IMAGE2D, image_width: 2, image_height: 2}}
    result: new
  - {query: CL_IMAGE_FORMAT, of: new, expect: [CL_RGBA, CL_UNSIGNED_INT8]}
  - {call: clEnqueueFillImage, args: {image: new, fill_color: {uint4: [7, 0, 0, 0]}, origin: [0, 0, 0], region: [2, 2, 1]}}
  - {call: clEnqueueWriteImage, args: {image: new, blocking_write: true, origin: [0, 1, 0], region: [1, 1, 1], ptr: {uint: 8}}}
  - {call: clEnqueueCopyImage, args: {src_image: old, dst_image: new, src_origin: [0, 0, 0], dst_origin: [1, 0, 0], region: [1, 1, 1]}}
  - {call: clEnqueueCopyImageToBuffer, args: {src_image: new, dst_buffer: flat, src_origin: [0, 0, 0], region: [2, 2, 1]}}
  - {read: flat, expect: [7, 1, 8, 7]}
  - {call: clEnqueueCopyBufferToImage, args: {src_buffer: flat, dst_image: cube, dst_origin: [0, 0, 1], region: [2, 2, 1]}}
  - {call: clEnqueueReadImage, args: {image: cube, blocking_read: true, origin: [0, 1, 1], region: [2, 1, 1], ptr: {type: uint, expect: [8, 7]}}}
  - call: clEnqueueMapImage
    args: {image: new, blocking_map: true, map_flags: CL_MAP_READ, origin: [0, 0, 0], region: [2, 1, 1], image_row_pitch: {expect: {at_least: 8}}}
    result: row
  - {verify: row, type: uint, count: 2, expect: [7, 1]}
  - {call: clEnqueueUnmapMemObject, args: {memobj: new, mapped_ptr: row}}
  - call: clCreateImage
    args: {image_format: *bytes, image_desc: {image_type: CL_MEM_OBJECT_IMAGE1D_BUFFER, image_width: 4, buffer: flat}}
    result: view
  - {read: view, origin: [2], region: [1], expect: [8, 0, 0, 0]}
