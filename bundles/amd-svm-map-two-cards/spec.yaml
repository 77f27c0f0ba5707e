clrepro: 1
title: clEnqueueSVMMap fails on a Vega 64 when an R9 290X is also installed
description: |
  With an R9 290X (Hawaii) as device 0 and a Vega 64 (gfx900) as device 1, mapping coarse-grained SVM
  on the Vega returns CL_OUT_OF_RESOURCES. With the Vega alone in the machine it works.

  This is a reconstruction from a report on AMD's OpenCL forum, with a kernel of our own.
  It is untested on AMD hardware.
device: {platform: "Advanced Micro Devices, Inc", type: gpu, name: gfx900}
requires: {opencl: "2.0", svm: coarse, devices: [{name: Hawaii}]}
programs:
  main: {source: kernel.cl, options: -cl-std=CL2.0}
buffers:
  values: {type: int, count: 256, svm: coarse}
steps:
  - {id: fill, map: values, flags: [write], data: {start: 0, step: 1}}
  - unmap: values
  - {kernel: twice, args: [values], global: 256}
  - {id: inspect, map: values, flags: [read], expect: {start: 0, step: 2}}
  - unmap: values
observed: {symptom: error, call: clEnqueueSVMMap, error: CL_OUT_OF_RESOURCES}
variants:
  # Is hiding the other card enough, or must it come out?
  hawaii-hidden:
    env: {GPU_DEVICE_ORDINAL: "1"}
    requires: {devices: null}
