# Passes on: pocl-3.1, pocl-7.1, intel, rusticl
clrepro: 1
title: Mapped regions are narrower than their images, so their rows are padded
images:
  flat: {size: [5, 3], order: r, channel: unsigned_int32, data: {start: 0}}
  cube: {size: [3, 3, 3], order: r, channel: unsigned_int32, data: {start: 0}}
steps:
  - call: clEnqueueMapImage
    args: {image: flat, blocking_map: true, map_flags: [CL_MAP_READ, CL_MAP_WRITE], origin: [1, 1, 0], region: [2, 2, 1], image_row_pitch: {}}
    result: square
  - {verify: square, expect: [6, 7, 11, 12]}
  - {store: square, offset: 1, data: [70, 110]}
  - {verify: square, offset: 2, expect: [110, 12]}
  - {call: clEnqueueUnmapMemObject, args: {memobj: flat, mapped_ptr: square}}
  - {read: flat, expect: [0, 1, 2, 3, 4, 5, 6, 70, 8, 9, 10, 110, 12, 13, 14]}
  - call: clEnqueueMapImage
    args: {image: cube, blocking_map: true, map_flags: CL_MAP_WRITE, origin: [1, 0, 1], region: [1, 2, 2], image_row_pitch: {}, image_slice_pitch: {result: plane}}
    result: block
  - {store: block, data: {start: 100}}
  - {call: clEnqueueUnmapMemObject, args: {memobj: cube, mapped_ptr: block}}
  - {read: cube, origin: [1, 0, 0], region: [1, 3, 3], expect: [1, 4, 7, 100, 101, 16, 102, 103, 25]}
  - call: clCreateImage
    args:
      flags: CL_MEM_COPY_HOST_PTR
      image_format: {image_channel_order: CL_R, image_channel_data_type: CL_UNSIGNED_INT32}
      image_desc: {image_type: CL_MEM_OBJECT_IMAGE1D_ARRAY, image_width: 4, image_array_size: 3}
      host_ptr: {type: uint, count: 12, data: {start: 0}}
    result: layers
  - call: clEnqueueMapImage
    args: {image: layers, blocking_map: true, map_flags: CL_MAP_READ, origin: [1, 0, 0], region: [2, 3, 1], image_row_pitch: {}, image_slice_pitch: {}}
    result: lines
  - {verify: lines, expect: [1, 2, 5, 6, 9, 10]}
  - {call: clEnqueueUnmapMemObject, args: {memobj: layers, mapped_ptr: lines}}
