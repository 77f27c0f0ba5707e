# Passes on: pocl-3.1
clrepro: 1
title: A kernel that is built into the device
steps:
  - {call: clCreateProgramWithBuiltInKernels, args: {device_list: [device], kernel_names: pocl.add.i8}, result: ready}
  - {call: clBuildProgram, args: {program: ready}}
  - {call: clCreateKernel, args: {program: ready, kernel_name: pocl.add.i8}, result: add}
  - {query: CL_KERNEL_NUM_ARGS, of: add, expect: 3}
