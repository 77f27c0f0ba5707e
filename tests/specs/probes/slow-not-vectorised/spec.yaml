clrepro: 1
title: Work-items are not vectorised, so float is several times slower than float8
links: [https://github.com/pocl/pocl/pull/1535]
programs:
  main:
    code: |
      #define SIXTY_FOUR_TIMES(step) _Pragma("unroll") for (int j = 0; j < 64; j++) step
      kernel void wide(global float8 *p) { float8 x = p[get_global_id(0)]; SIXTY_FOUR_TIMES(x = x * x * 0.01f + 0.3f;) p[get_global_id(0)] = x; }
      kernel void narrow(global float *p) { float x = p[get_global_id(0)]; SIXTY_FOUR_TIMES(x = x * x * 0.01f + 0.3f;) p[get_global_id(0)] = x; }
buffers:
  a: {type: float, count: 1048576, data: {fill: 0}}
steps:
  - id: by_hand
    repeat: 9
    steps: [{kernel: wide, args: [a], global: 131072, local: 256}, {finish: queue}]
  - id: scalar
    repeat: 9
    time: {at_most: 3, of: by_hand}
    steps: [{kernel: narrow, args: [a], global: 1048576, local: 256}, {finish: queue}]
observed: {symptom: slowdown}
