clrepro: 1
title: Threads that fill and finish on one queue crash
attempts: 3
buffers:
  a: {type: int, count: 16384, data: {fill: 0}}
steps:
  - threads: 4
    steps:
      - create: a
      - repeat: 1000
        steps:
          - {fill_buffer: a, value: 7}
          - finish: queue
observed: {symptom: crash}
