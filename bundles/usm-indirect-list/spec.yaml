clrepro: 1
title: clSetKernelExecInfo reads past the end of a list of USM pointers
description: The list ends where an unreadable page begins, as every list of addresses for this function does.
programs:
  main: {code: "kernel void bump(global int *p) { p[get_global_id(0)] += 1; }"}
steps:
  - {call: clSharedMemAllocINTEL, args: {size: 64}, result: block}
  - id: list
    call: clSetKernelExecInfo
    args: {kernel: bump, param_name: CL_KERNEL_EXEC_INFO_USM_PTRS_INTEL, param_value: [block]}
observed: {symptom: crash, step: list, call: clSetKernelExecInfo}
