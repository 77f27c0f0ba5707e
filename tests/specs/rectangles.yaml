# Passes on: pocl-3.1, rusticl
clrepro: 1
title: Rectangles, fills, copies, mappings and migration
buffers:
  grid: {type: uchar, count: 16, data: {start: 0}}
  other: {type: uchar, count: 16, data: {fill: 0}}
host:
  landing: {type: uchar, count: 8, data: {fill: 9}}
steps:
  - call: clEnqueueWriteBufferRect
    args: {buffer: grid, blocking_write: true, buffer_origin: [2, 2, 0], host_origin: [1, 0, 0], region: [2, 2, 1],
           buffer_row_pitch: 4, host_row_pitch: 3, ptr: {data: [0, 50, 51, 0, 52, 53]}}
  - call: clEnqueueCopyBufferRect
    args: {src_buffer: grid, dst_buffer: other, src_origin: [1, 2, 0], dst_origin: [0, 0, 0], region: [3, 2, 1],
           src_row_pitch: 4, dst_row_pitch: 8}
  - call: clEnqueueReadBufferRect
    args: {buffer: other, blocking_read: false, buffer_origin: [0, 0, 0], host_origin: [0, 0, 0], region: [3, 2, 1],
           buffer_row_pitch: 8, ptr: {expect: [9, 50, 51, 13, 52, 53]}}
  - {call: clEnqueueFillBuffer, args: {buffer: other, pattern: {ushort: 0x0201}, offset: 12, size: 4}}
  - {call: clEnqueueCopyBuffer, args: {src_buffer: other, dst_buffer: grid, src_offset: 12, size: 2}}
  - {call: clEnqueueWriteBuffer, args: {buffer: grid, blocking_write: false, offset: 2, ptr: {hex: "aabb"}}}
  - {call: clEnqueueMigrateMemObjects, args: {mem_objects: [grid, other], flags: CL_MIGRATE_MEM_OBJECT_HOST, event: moved}}
  - {call: clWaitForEvents, args: {event_list: [moved]}}
  - {query: CL_EVENT_COMMAND_TYPE, of: moved, expect: CL_COMMAND_MIGRATE_MEM_OBJECTS}
  - {call: clEnqueueReadBuffer, args: {buffer: grid, blocking_read: true, ptr: {of: landing, offset: 3}}}
  - {verify: landing, expect: [9, 9, 9, 1, 2, 0xaa, 0xbb, 4]}
  - {call: clEnqueueMapBuffer, args: {buffer: grid, blocking_map: true, map_flags: CL_MAP_READ, offset: 14, size: 2}, result: window}
  - {verify: window, expect: [52, 53]}
  - {call: clEnqueueUnmapMemObject, args: {memobj: grid, mapped_ptr: window}}
  - {call: clFlush}
