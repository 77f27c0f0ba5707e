clrepro: 1
title: With two threads in clFinish, one returns before the queue's command has run
timeout: 5
buffers:
  a: {type: int, count: 16, data: {fill: 0}}
steps:
  - repeat: 20
    steps:
      - user_event: gate
      - {fill_buffer: a, value: 1, after: gate, event: filled}
      - threads:
          - - finish: queue
            - {query: CL_EVENT_COMMAND_EXECUTION_STATUS, of: filled, expect: CL_COMPLETE}
          - - finish: queue
            - {query: CL_EVENT_COMMAND_EXECUTION_STATUS, of: filled, expect: CL_COMPLETE}
          # The queries give the other two time to get into clFinish.
          - - repeat: 100000
              steps: [{query: CL_DEVICE_TYPE}]
            - signal: gate
observed: {symptom: [wrong-result, crash, hang]}
