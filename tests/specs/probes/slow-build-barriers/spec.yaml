clrepro: 1
title: Seven conditional barriers take several times as long to compile as seven plain ones
description: PoCL compiles at the first launch, so the time runs from the source to the end of that launch.
links: [https://github.com/pocl/pocl/issues/205]
timeout: 900  # PoCL 3.0 compiles for two minutes
programs:
  warm_up: {code: 'kernel void k(global int *a) { a[get_global_id(0)] = 0; }'}
  plain:
    code: |
      kernel void k(global int *a, int on) {
        int i = get_global_id(0), x = a[i];
        barrier(CLK_GLOBAL_MEM_FENCE); if (on & 1) x = x * 3 + a[i];
        barrier(CLK_GLOBAL_MEM_FENCE); if (on & 2) x = x * 3 + a[i];
        barrier(CLK_GLOBAL_MEM_FENCE); if (on & 4) x = x * 3 + a[i];
        barrier(CLK_GLOBAL_MEM_FENCE); if (on & 8) x = x * 3 + a[i];
        barrier(CLK_GLOBAL_MEM_FENCE); if (on & 16) x = x * 3 + a[i];
        barrier(CLK_GLOBAL_MEM_FENCE); if (on & 32) x = x * 3 + a[i];
        barrier(CLK_GLOBAL_MEM_FENCE); if (on & 64) x = x * 3 + a[i];
        a[i] = x;
      }
  conditional:
    code: |
      kernel void k(global int *a, int on) {
        int i = get_global_id(0), x = a[i];
        if (on & 1) { barrier(CLK_GLOBAL_MEM_FENCE); x = x * 3 + a[i]; }
        if (on & 2) { barrier(CLK_GLOBAL_MEM_FENCE); x = x * 3 + a[i]; }
        if (on & 4) { barrier(CLK_GLOBAL_MEM_FENCE); x = x * 3 + a[i]; }
        if (on & 8) { barrier(CLK_GLOBAL_MEM_FENCE); x = x * 3 + a[i]; }
        if (on & 16) { barrier(CLK_GLOBAL_MEM_FENCE); x = x * 3 + a[i]; }
        if (on & 32) { barrier(CLK_GLOBAL_MEM_FENCE); x = x * 3 + a[i]; }
        if (on & 64) { barrier(CLK_GLOBAL_MEM_FENCE); x = x * 3 + a[i]; }
        a[i] = x;
      }
buffers:
  a: {type: int, count: 64}
steps:
  - {kernel: warm_up.k, args: [a], global: 64, local: 64}
  - finish: queue
  - id: reference
    repeat: 1
    steps: [{build: plain}, {kernel: plain.k, args: [a, {int: 5}], global: 64, local: 64}, {finish: queue}]
  - id: compiling
    repeat: 1
    time: {at_most: 3, of: reference}
    steps: [{build: conditional}, {kernel: conditional.k, args: [a, {int: 5}], global: 64, local: 64}, {finish: queue}]
observed: {symptom: slowdown}
