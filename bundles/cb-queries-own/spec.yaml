clrepro: 1
title: A callback that asks for the status of its own event never returns
timeout: 3
buffers:
  a: {type: int, count: 16, data: {fill: 0}}
steps:
  - user_event: gate
  - {fill_buffer: a, value: 1, after: gate, event: filled}
  - callback: asking
    of: filled
    steps:
      - {query: CL_EVENT_COMMAND_EXECUTION_STATUS, of: filled, expect: CL_COMPLETE}
  - signal: gate
  - finish: queue
  - {called: asking, times: 1}
observed: {symptom: hang, step: asking, call: clGetEventInfo}
