clrepro: 1
title: A static C++ kernel does not build on gfx900
description: |
  With -x clc++, a kernel that declares a class builds on an R9 290X (Hawaii). On a Vega 64 (gfx900)
  the compiler reads it as OpenCL C.

  This is a reconstruction from a report on AMD's OpenCL forum, with a kernel of our own.
  It is untested on AMD hardware.
device: {platform: "Advanced Micro Devices, Inc", type: gpu, name: gfx900}
programs:
  main: {source: kernel.cl, options: -x clc++}
buffers:
  values: {type: int, count: 64, data: {start: 0, step: 1}}
steps:
  - {kernel: triple, args: [values], global: 64}
  - {read: values, expect: {start: 0, step: 3}}
observed: {symptom: build-failure, step: main, message: unknown type name 'class'}
variants:
  on-hawaii:
    control: true
    device: {platform: "Advanced Micro Devices, Inc", type: gpu, name: Hawaii}
