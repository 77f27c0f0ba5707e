clrepro: 1
title: A callback cannot complete the user event that the next command waits for
timeout: 3
programs:
  main:
    code: 'kernel void bump(global int *p) { p[get_global_id(0)] += 1; }'
buffers:
  a: {type: int, count: 16, data: {fill: 0}}
steps:
  - {set_arg: bump, index: 0, value: a}
  - repeat: 300
    steps:
      - user_event: start
      - user_event: gate
      - {kernel: bump, global: 1, after: start, event: first}
      - {kernel: bump, global: 1, after: gate}
      - {callback: opening, of: first, steps: [{signal: gate}]}
      - signal: start
      - flush: queue
      - finish: queue
  - {read: a, count: 1, expect: [600]}
observed: {symptom: hang}
