clrepro: 1
title: The callback of a user event that fails is not told so
description: >
  When a command ends abnormally, its callbacks must run, and be passed the error code in place of CL_COMPLETE.
steps:
  - user_event: gate
  - {callback: noted, of: gate}
  - {signal: gate, status: -42}
  - {id: outcome, called: noted, times: 1, status: -42, timeout: 2}
observed: {symptom: wrong-result, step: outcome}
