clrepro: 1
title: A launch on a buffer is several times slower once it has unused sub-buffers
programs:
  main:
    code: 'kernel void bump(global int *p) { p[get_global_id(0)] += 1; }'
buffers:
  a: {type: int, count: 512000, data: {fill: 0}}
  part: {of: a, offset: 1024, count: 256}
steps:
  - {set_arg: bump, index: 0, value: a}
  - id: before
    repeat: 9
    steps: [{repeat: 50, steps: [{kernel: bump, global: 1}]}, {finish: queue}]
  - {repeat: 500, steps: [{create: part}]}
  - id: after
    repeat: 9
    time: {at_most: 3, of: before}
    steps: [{repeat: 50, steps: [{kernel: bump, global: 1}]}, {finish: queue}]
observed: {symptom: slowdown}
