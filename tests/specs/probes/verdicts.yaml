# What plain C programs give for each probe, on x86-64 with AVX2. A driver in neither list lacks the feature, or was not run.
# A probe that has no folder here is in bundles/. benchmarks/probes.py holds the specs to this table.
cb-failed-user:
  reproduced: [embedded, pocl-3.1, pocl-5.0, pocl-6.0, pocl-7.1, rusticl]
  passed: [intel, oclgrind]
cb-failed-command:
  reproduced: [embedded, pocl-3.1, pocl-5.0, pocl-6.0, pocl-7.1, rusticl]
  passed: [intel, oclgrind]
cb-queries-own:
  reproduced: [rusticl]
  passed: [embedded, pocl-3.1, pocl-5.0, pocl-6.0, pocl-7.1, intel, oclgrind]
cb-signals-gate:
  reproduced: [rusticl, oclgrind]
  passed: [embedded, pocl-3.1, pocl-5.0, pocl-6.0, pocl-7.1, intel]
dtor-context-image1d:
  reproduced: [embedded, pocl-3.1, pocl-5.0, pocl-6.0]
  passed: [pocl-7.1, intel, rusticl]
thr-first-call:
  reproduced: [embedded, pocl-3.1, pocl-5.0, pocl-6.0, pocl-7.1]
  passed: [intel, rusticl, oclgrind]
thr-two-finish:
  reproduced: [oclgrind]
  passed: [embedded, pocl-3.1, pocl-5.0, pocl-6.0, pocl-7.1, intel, rusticl]
thr-shared-finish:
  reproduced: [oclgrind]
  passed: [embedded, pocl-3.1, pocl-5.0, pocl-6.0, pocl-7.1, intel, rusticl]
usm-leak:
  reproduced: [pocl-6.0]
  passed: [pocl-5.0, pocl-7.1, intel]
cmd-leak:
  reproduced: [intel]
  passed: [pocl-3.1, pocl-5.0, pocl-6.0, pocl-7.1]
slow-not-vectorised:
  reproduced: [pocl-5.0, pocl-6.0]
  passed: [embedded, pocl-3.1, pocl-7.1, intel, rusticl]
slow-mad:
  reproduced: [embedded]
  passed: [pocl-3.1, pocl-5.0, pocl-6.0, pocl-7.1, intel, rusticl]
slow-live-sub-buffers:
  reproduced: [pocl-7.1]
  passed: [embedded, pocl-3.1, pocl-5.0, pocl-6.0, intel, oclgrind]
slow-build-barriers:
  reproduced: [embedded, pocl-3.1, pocl-5.0, pocl-6.0, pocl-7.1]
  passed: [intel, rusticl]
usm-blocking-free-ooo:
  reproduced: [pocl-5.0, pocl-6.0, pocl-7.1]
  passed: [intel]
usm-indirect-list:
  reproduced: [pocl-7.1]
  passed: [pocl-5.0, pocl-6.0, intel]
cmd-args-at-record:
  reproduced: [pocl-3.1]
  passed: [pocl-5.0, pocl-6.0, pocl-7.1, intel]
cmd-finalize-twice:
  reproduced: [pocl-3.1]
  passed: [pocl-5.0, pocl-6.0, pocl-7.1, intel]
cmd-event-type:
  reproduced: [pocl-7.1]
  passed: [pocl-3.1, pocl-5.0, pocl-6.0, intel]
