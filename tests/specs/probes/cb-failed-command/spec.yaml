clrepro: 1
title: The callback of a command behind a failed event is not told of the failure
buffers:
  a: {type: int, count: 16, data: {fill: 0}}
steps:
  - user_event: gate
  - {fill_buffer: a, value: 1, after: gate, event: filled}
  - {callback: noted, of: filled}
  - {signal: gate, status: -42}
  - flush: queue
  - {id: outcome, called: noted, times: 1, status: failed, timeout: 2}
end: false
observed: {symptom: wrong-result, step: outcome}
