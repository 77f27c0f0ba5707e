clrepro: 1
title: Threads that make the first OpenCL calls at once find no device
attempts: 20
context: false
steps:
  - threads: 4
    steps:
      - {call: clGetDeviceIDs, args: {device_type: CL_DEVICE_TYPE_ALL, devices: [found]}}
      - {call: clCreateContext, args: {devices: [found]}, result: own}
observed: {symptom: [error, crash]}
