# Passes on: pocl-3.1, intel
clrepro: 1
title: Compile with a header, link through a library, read the binary back, reload it and clone its kernel
buffers:
  out: {type: int, data: [0, 0]}
host:
  saved: {type: uchar, count: 1000000}
steps:
  - {call: clCreateProgramWithSource, args: {strings: ["#define BASE 40\n"]}, result: header}
  - {call: clRetainProgram, args: {program: header}}
  - {query: CL_PROGRAM_REFERENCE_COUNT, of: header, expect: 2}
  - {call: clReleaseProgram, args: {program: header}}
  - {query: CL_PROGRAM_REFERENCE_COUNT, of: header, expect: 1}
  - call: clCreateProgramWithSource
    args: {strings: ["#include \"base.h\"\n", "int base(void) { return BASE + MORE; } not this"], lengths: [0, 38]}
    result: helper
  - {call: clCompileProgram, args: {program: helper, options: -DMORE=2, input_headers: [header], header_include_names: [base.h]}}
  - {call: clLinkProgram, args: {options: -create-library, input_programs: [helper]}, result: library}
  - {query: CL_PROGRAM_BINARY_TYPE, of: library, expect: CL_PROGRAM_BINARY_TYPE_LIBRARY}
  - call: clCreateProgramWithSource
    args: {strings: "int base(void); kernel void put(global int *out, int at) { out[at] = base() + at; }"}
    result: user
  - {call: clCompileProgram, args: {program: user, options: -cl-kernel-arg-info}}
  - {call: clLinkProgram, args: {device_list: [device], input_programs: [user, library]}, result: linked}
  - {query: CL_KERNEL_ARG_NAME, of: linked.put, index: 1, expect: at}
  - {query: CL_PROGRAM_BINARY_SIZES, of: linked, result: length, expect: {at_least: 1, at_most: 1000000}}
  - {call: clGetProgramInfo, args: {program: linked, param_name: CL_PROGRAM_BINARIES, param_value: [saved]}}
  - call: clCreateProgramWithBinary
    args: {device_list: [device], lengths: [length], binaries: [saved], binary_status: {expect: CL_SUCCESS}}
    result: reloaded
  - {call: clBuildProgram, args: {program: reloaded}}
  - {call: clCreateKernelsInProgram, args: {program: reloaded, kernels: [original], num_kernels_ret: {expect: 1}}}
  - {query: CL_KERNEL_FUNCTION_NAME, of: original, expect: put}
  - {query: CL_KERNEL_WORK_GROUP_SIZE, of: original, expect: {at_least: 1}}
  - {call: clRetainKernel, args: {kernel: original}}
  - {query: CL_KERNEL_REFERENCE_COUNT, of: original, expect: 2}
  - {call: clReleaseKernel, args: {kernel: original}}
  - {query: CL_KERNEL_REFERENCE_COUNT, of: original, expect: 1}
  - {call: clSetKernelArg, args: {kernel: original, arg_index: 0, arg_value: out}}
  - {call: clSetKernelArg, args: {kernel: original, arg_index: 1, arg_value: {int: 0}}}
  - {call: clCloneKernel, args: {source_kernel: original}, result: clone}
  - {set_arg: clone, index: 1, value: {int: 1}}
  - {call: clEnqueueTask, args: {kernel: original}}
  - {call: clEnqueueNDRangeKernel, args: {kernel: clone, global_work_size: [1]}}
  - {read: out, expect: [42, 43]}
  - {call: clUnloadPlatformCompiler}
