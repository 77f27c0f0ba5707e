# Passes on: intel
clrepro: 1
title: A later driver refuses to change a queue, as OpenCL 1.0 could, and leaves it as it was
steps:
  - {call: clSetCommandQueueProperty, args: {properties: CL_QUEUE_PROFILING_ENABLE, enable: true}, returns: CL_INVALID_OPERATION}
  - {query: CL_QUEUE_PROPERTIES, of: queue, expect: 0}
