# Passes on: intel
clrepro: 1
title: The functions of USM that PoCL lacks or that each vendor defines for itself
buffers:
  pair: {svm: usm_shared, type: int, data: [1, 2]}
steps:
  - {call: clEnqueueMemsetINTEL, args: {dst_ptr: {of: pair, offset: 4}, value: 0}}
  - {call: clEnqueueMemAdviseINTEL, args: {ptr: pair}, returns: [CL_SUCCESS, CL_INVALID_VALUE]}
  - {read: pair, expect: [1, 0]}
