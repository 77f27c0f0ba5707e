clrepro: 1
title: On Vega, a second printf takes the first one's format
description: |
  One printf of two values is right. Split in two, a Vega prints the first format with the second
  call's value, and then the second format as it stands. An RX 5700 XT is right.
  Reported on drivers 19.10.1, 19.12.3 and 20.4.2, and gone in 20.5.1.

  This is a reconstruction from a report on AMD's OpenCL forum, with a kernel of our own.
  It is untested on AMD hardware.
device: {platform: "Advanced Micro Devices, Inc", type: gpu, name: gfx900}
programs:
  main: {source: kernel.cl, options: -DWORKSIZE=64}
buffers:
  a: {type: uint, count: 64, data: {fill: 128}}
  b: {type: uint, count: 64, data: {fill: 1024}}
  sum: {type: uint, count: 64, data: {fill: 0}}
steps:
  - {kernel: add, args: [a, b, sum], global: 64, local: 64}
  - {read: sum, expect: {fill: 1152}}
expected:
  stdout: |
    a = 128
    b = 1024
observed: {symptom: wrong-output, message: a = 1024}
variants:
  one-printf: {control: true, programs: {main: {source: one-printf.cl}}}
