clrepro: 1
title: Allocating and freeing shared USM leaks memory
steps:
  - id: allocations
    repeat: 6000
    leak: {at_most: 100}
    steps:
      - {call: clSharedMemAllocINTEL, args: {size: 4096}, result: block}
      - {call: clMemFreeINTEL, args: {ptr: block}}
observed: {symptom: leak, step: allocations}
