clrepro: 1
title: mad is several times slower than a multiplication and an addition
programs:
  main:
    code: |
      #define SIXTY_FOUR_TIMES(step) _Pragma("unroll") for (int j = 0; j < 64; j++) step
      kernel void operators(global float *p) { float x = p[get_global_id(0)]; SIXTY_FOUR_TIMES(x = x * 0.5f + 0.3f;) p[get_global_id(0)] = x; }
      kernel void with_mad(global float *p) { float x = p[get_global_id(0)]; SIXTY_FOUR_TIMES(x = mad(x, 0.5f, 0.3f);) p[get_global_id(0)] = x; }
buffers:
  a: {type: float, count: 1048576, data: {fill: 0}}
steps:
  - id: plain
    repeat: 9
    steps: [{kernel: operators, args: [a], global: 1048576, local: 256}, {finish: queue}]
  - id: fused
    repeat: 9
    time: {at_most: 3, of: plain}
    steps: [{kernel: with_mad, args: [a], global: 1048576, local: 256}, {finish: queue}]
observed: {symptom: slowdown}
