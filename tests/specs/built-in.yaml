# Passes on: pocl-3.1
clrepro: 1
title: A kernel that is built into the device
steps:
  - {call: clCreateProgramWithBuiltInKernels, args: {device_list: [device], kernel_names: pocl.add.i8}, result: ready}
  - {query: CL_PROGRAM_DEVICES, of: ready, expect: [device]}
