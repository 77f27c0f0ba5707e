# Passes on: intel
clrepro: 1
title: The calls of OpenCL 1.0 and 1.1 that later versions dropped
buffers:
  cell: {type: int, data: [0]}
steps:
  - user_event: gate
  - {call: clEnqueueWaitForEvents, args: {event_list: [gate]}}
  - {call: clEnqueueBarrier}
  - {fill_buffer: cell, value: 6}
  - {call: clEnqueueMarker, args: {event: marked}}
  - {query: CL_EVENT_COMMAND_EXECUTION_STATUS, of: marked, expect: {at_least: CL_RUNNING}}
  - signal: gate
  - wait: marked
  - {query: CL_EVENT_COMMAND_TYPE, of: marked, expect: CL_COMMAND_MARKER}
  - {read: cell, expect: [6]}
  - {call: clUnloadCompiler}
