clrepro: 1
title: clMemBlockingFreeINTEL waits only for the last command of an out-of-order queue
description: A slow kernel holds back the fill of the first block, so that the second block's fill ends before it.
programs:
  main:
    code: |
      kernel void spin(global uint *p, uint rounds) {
          uint x = p[0];
          for (uint i = 0; i < rounds; i++)
              x = (x ^ x >> 7) * 2654435761u + i;
          p[0] = x;
      }
queues:
  queue: {out_of_order: true}
buffers:
  seed: {type: uint, data: [1]}
  first: {svm: usm_shared, type: int, count: 1024}
  second: {svm: usm_shared, type: int, count: 1024}
steps:
  - {kernel: spin, args: [seed, {uint: 150000000}], global: 1, event: spun}
  - {fill_buffer: first, value: 1, after: spun, event: filled}
  - {fill_buffer: second, value: 1, event: last}
  - wait: last
  - {call: clMemBlockingFreeINTEL, args: {ptr: first}}
  - {id: waited, query: CL_EVENT_COMMAND_EXECUTION_STATUS, of: filled, expect: CL_COMPLETE}
observed: {symptom: wrong-result, step: waited}
