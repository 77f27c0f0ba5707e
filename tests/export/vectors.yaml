# Test vectors that both clrepro's Python and the exported C must meet.

# Type, count, data, and its bytes.
data:
  - [ulong, 2, {random: 0}, afcd1d7b39a820e2 f465b9a16a9e786e]
  - [char, 6, {random: 42, min: 1, max: 6}, "020201010501"]
  - [uchar, 3, {start: 250, step: 5}, faff04]
  - [short, 3, {start: 1, step: -1}, 0100 0000 ffff]
  - [char3, 2, {start: 1}, 01020300 04050600]
  - [half, 3, {start: 2048, step: 1}, 0068 0068 0168] # 2049 is a tie
  - [half, 2, {start: 65504, step: 16}, ff7b 007c]
  - [float, 2, {start: 16777217, step: 1.0e-30}, 0000804b 0100804b] # rounding to double first gives a tie
  - [float, 2, {start: -0.0, step: -0.0}, 00000000 00000000]
  - [double, 2, {start: 5.0e-324, step: -1.0e-323}, 0100000000000000 0100000000000080]
  - [float, 3, [nan, -inf, -0.0], 0000c07f 000080ff 00000080]
  - [long, 1, [-9223372036854775808], "0000000000000080"]
  - [ushort2, 2, {fill: [1, 65535]}, 0100ffff 0100ffff]

# Type, actual and expected values, tolerance, and whether they agree.
comparison:
  - [float, [nan], [-nan], null, true]
  - [float, [0.0], [-0.0], null, false]
  - [float, [0.0], [-0.0], {ulp: 0}, true]
  - [float, [-1.0e-45], [1.0e-45], {ulp: 1}, false]
  - [float, [-1.0e-45], [1.0e-45], {ulp: 2}, true]
  - [float, [3.4028234e+38], [inf], {ulp: 9, rel: 9}, false]
  - [float, [1], [nan], {abs: 1.0e+300}, false]
  - [half, [1.001], [1], {ulp: 1}, true]
  - [double, [110], [100], {rel: 0.1}, true]
  - [double, [100], [90], {rel: 0.1}, false]
  - [double, [100], [90], {rel: 0.1, abs: 10}, true]
  - [long, [-9223372036854775808], [9223372036854775807], {ulp: 1}, false]
  - [ulong, [18446744073709551615], [18446744073709551614], {abs: 0.5}, false]
  - [char, [-1], [1], {abs: 2}, true]
  - [uchar, [255], [1], {abs: 2}, false]

# A text, what a selector wants, and whether it is found.
words:
  - ["Advanced Micro Devices, Inc.", "advanced micro devices inc", true]
  - ["3.1+debian", "3.1", true]
  - ["3.1.4", "3.1", true]
  - ["531.41", "3.1", false]
  - ["22.3.1", "3.1", false]
  - ["Radeon RX 5500 XT", "RX 550", false]
  - ["gfx900:xnack-", "xnack+", false]
  - ["gfx900:xnack+", "gfx900:xnack+", true]
  - ["gfx900:xnack+", "xnack", true]
  - ["pthread skylake", "pthread-skylake", true]
  - ["cl_khr_fp64", "fp64", true]
  - ["AMD Radeon™ RX Vega", "Radeon RX", true]
  - ["Intel® Arc(TM) A770", "intel arc", true]
  - ["Größe ÉTÉ Видео", "GRÖSSE été видео", true]
  - ["Größe", "Gr", false]
  - ["摩尔线程 S80", "摩尔线程", true]
  - ["anything", "--", false]

# The spec that the judge's vectors are about.
judged_spec:
  clrepro: 1
  title: Judged with no driver
  programs: {main: {code: "kernel void k() {}"}}
  buffers: {a: {type: int, count: 1}}
  steps:
    - id: rounds
      repeat: 2
      steps: [{kernel: k, global: 1}, {id: drain, finish: queue}]
    - {read: a, expect: [1]}

# Records as executors write them. `at` stands for the position of the first such operation.
records:
  - &clean {ending: completed}
  - &hang {ending: hang, at: clFinish, rounds: [2], timeout: 5}
  - &build {ending: error, at: clBuildProgram, code: -11, build_log: "unknown type name 'class'"}
  - &built {ending: error, at: clBuildProgram, code: 0}
  - &refusal {ending: error, at: clEnqueueReadBuffer, code: -9999}
  - &wrong {ending: mismatch, at: Check, answer: {subject: a, expected: "1", actual: "6"}, got: [1]}
  - &crash {ending: crash, position: -1, signal: SIGSEGV, stderr: "oh\r\nno"}
  - &quit {ending: crash, at: clEnqueueNDRangeKernel, rounds: [1], exit_status: 0, stdout: "bye é"}
  - &host {ending: crash, at: Check, signal: SIGBUS,
           threads: [{name: main, state: crashed, stack: [libc.so.6+0x1], functions: [abort], modules: {libc.so.6: 0f1e}}]}

# A record, keys that are added to the spec, the verdict and the symptom.
judge:
  - [*clean, {}, passed, null]
  - [*clean, {observed: {symptom: hang}}, passed, null]
  - [{ending: stopped}, {expected: {stdout: never}}, passed, null]
  - [{ending: unjudged, reason: why}, {}, skipped, null]
  - [*hang, {}, reproduced, hang]
  - [*hang, {observed: {symptom: hang, step: drain, call: clFinish}}, reproduced, hang]
  - [*hang, {observed: {step: rounds}}, reproduced, hang]
  - [*hang, {observed: {symptom: hang, step: end}}, different, hang]
  - [*hang, {observed: {symptom: [crash, hang]}}, reproduced, hang]
  - [*hang, {observed: [{symptom: crash}, {call: clFinish}]}, reproduced, hang]
  - [*hang, {observed: {error: CL_OUT_OF_RESOURCES}}, different, hang]
  - [*hang, {expected: {stdout: never}}, reproduced, hang]
  - [*build, {observed: {symptom: build-failure, step: main, message: "name 'class'"}}, reproduced, build-failure]
  - [*build, {observed: {error: [CL_INVALID_BINARY, -11]}}, reproduced, build-failure]
  - [*build, {observed: {symptom: error}}, different, build-failure]
  - [*build, {observed: {message: Class}}, different, build-failure]
  - [*build, {observed: {message: [Class, class]}}, reproduced, build-failure]
  - [*built, {observed: {symptom: build-failure}}, different, error]
  - [*refusal, {observed: {error: -9999}}, reproduced, error]
  - [*refusal, {observed: {call: clFinish}}, different, error]
  - [*wrong, {observed: {symptom: wrong-result, call: clEnqueueReadBuffer}}, reproduced, wrong-result]
  - [*wrong, {observed: [{got: [5]}]}, different, wrong-result]
  - [*wrong, {observed: [{got: [5]}, {got: [6]}]}, reproduced, wrong-result]
  - [*crash, {observed: {step: exit, signal: SIGSEGV, message: "oh\nno"}}, reproduced, crash]
  - [*crash, {observed: {signal: SIGABRT}}, different, crash]
  - [*crash, {observed: {call: clFinish}}, different, crash]
  - [*quit, {observed: {symptom: crash, message: "é"}}, reproduced, crash]
  - [*quit, {observed: {signal: SIGSEGV}}, different, crash]
  - [*host, {observed: {call: clEnqueueReadBuffer}}, different, crash]
  - [{ending: completed, stdout: "a\r\nb\r"}, &ordered {expected: {stdout: "a\nb\n"}}, passed, null]
  - [{ending: completed, stdout: "b\na\n"}, *ordered, reproduced, wrong-output]
  - [{ending: completed, stdout: "a\nb"}, *ordered, reproduced, wrong-output]
  - [{ending: completed, stdout: "a\nb\n", output_cut: true}, *ordered, reproduced, wrong-output]
  - [*clean, *ordered, reproduced, wrong-output]
  - [{ending: completed, stdout: "b\na"}, &free {expected: {stdout: "a\nb\n", stdout_order: any}}, passed, null]
  - [{ending: completed, stdout: "a\nb\nb\n"}, *free, reproduced, wrong-output]
  - [{ending: completed, stdout: "a\nb\n\n"}, *free, reproduced, wrong-output]
  - [{ending: completed, stdout: "\n"}, {expected: {stdout: "", stdout_order: any}}, reproduced, wrong-output]
  - [{ending: completed, stdout: "a\0b"}, {expected: {stdout: "a\0c"}}, reproduced, wrong-output]
  - [{ending: completed, stdout: x}, {expected: {stdout: ""}, observed: {symptom: hang}}, different, wrong-output]

attempted_spec:
  clrepro: 1
  title: Judged with its findings and its due output
  programs: {main: {code: 'kernel void say() { printf("a"); }'}}
  steps:
    - {kernel: say, global: 1}
    - {id: unawaited, flush: queue}
    - {finish: queue}
    - {id: halfway, flush: queue}
    - {kernel: say, global: 1}
    - {finish: queue}
    - {id: late, flush: queue}

# As under `judge`, but `step` gives the place of the ending.
attempts:
  - [{ending: stopped, step: unawaited}, *ordered, passed, ""]
  - [{ending: stopped, step: halfway, stdout: "a\r\n"}, *ordered, passed, ""]
  - [{ending: stopped, step: halfway, stdout: "b\n"}, *ordered, reproduced, wrong-output]
  - [{ending: stopped, step: halfway, stdout: "b\nx"}, *free, passed, ""]
  - [{ending: stopped, step: halfway, stdout: "b\nb\n"}, *free, reproduced, wrong-output]
  - [{ending: stopped, step: late, stdout: "a\n"}, *ordered, reproduced, wrong-output]
  - [{ending: stopped, step: late, stdout: "a\nb\nc\n"}, *ordered, reproduced, wrong-output]
  - [{ending: stopped, step: late, stdout: "b\na\n"}, *free, passed, ""]
  - [{ending: crash, step: late, stdout: "x"}, *ordered, reproduced, crash]
  - - {ending: crash, step: unawaited, stdout: "x"}
    - &printed {expected: {stdout: "a\nb\n"}, observed: {symptom: wrong-output}}
    - different
    - crash
  - [{ending: crash, step: halfway, stdout: "x"}, *printed, reproduced, wrong-output]
  - [{ending: hang, step: halfway, stdout: "a\n"}, *printed, different, hang]
  - [{ending: hang, step: late, stdout: "a\n"}, *printed, reproduced, wrong-output]
  - [{ending: crash, step: late, stdout: "a\nb\nlast words"}, *printed, different, crash]
  - [{ending: crash, step: exit, stdout: "a\n"}, *printed, reproduced, wrong-output]
  - [{ending: hang, step: stuck}, &deadlock {steps: [{id: before, user_event: gate}, {id: stuck, wait: gate}]}, skipped, hang]
  - [{ending: hang, step: exit}, *deadlock, skipped, hang]
  - [{ending: hang, step: before}, *deadlock, reproduced, hang]
  - [{ending: crash, step: stuck}, *deadlock, reproduced, crash]
  - [{ending: hang, step: stuck}, {intended: [deadlock], steps: [{user_event: gate}, {id: stuck, wait: gate}]}, reproduced, hang]
  - - {ending: error, step: main, code: -11}
    - {programs: {main: {code: "#include \"gone.h\"\nkernel void say() {}"}}}
    - skipped
    - build-failure

# A user, a host and a home, then texts and what the privacy filter leaves of each. A lone text stays as it is.
privacy:
  - identity: [zaphod, heart-of-gold.example.org, /srv/people/zb]
    texts:
      - ["/srv/people/zb/.cache/pocl/x.cl:3: error", "~/.cache/pocl/x.cl:3: error"]
      - ["-I/srv/people/zb/include -I /home/other/include", "-I~/include -I ~/include"]
      - ["/srv/people/zb2/lib"]
      - ["file:///var/home/ann/a.cl", "file://~/a.cl"]
      - ['C:\Users\Ann Marie\AppData\Local\Temp\OCL1.cl', '~\AppData\Local\Temp\OCL1.cl']
      - ['"c:\\users\\ANNMAR~1\\a.cl"', '"~\\a.cl"']
      - ["C:/Users/ann/a.cl and /Users/ann/b.cl", "~/a.cl and ~/b.cl"]
      - ['PS C:\Users\Ann Marie> clinfo', "PS ~> clinfo"]
      - ['Z:\home\ann\x.dll', '~\x.dll']
      - ["/tmp/pytest-of-zaphod/a by Zaphod", "/tmp/pytest-of-<user>/a by <user>"]
      - ["on heart-of-gold.example.org, or HEART-OF-GOLD", "on <host>, or <host>"]
      - ["from zaphod@heart-of-gold.lan today", "from <user>@<host> today"]
      - ["ann@annspc:~$ clinfo", "<user>@<host>:~$ clinfo"]
      - ["[ann@annspc src]$ clinfo", "[<user>@<host> src]$ clinfo"]
      - ["  Device UUID   86805691-0000-0000-0400-000000000000", "  Device UUID   <removed>"]
      - ["Device LUID\_ 6d69-637300000000", "Device LUID\_ <removed>"]
      - ["Device Serial Number (AMD): 692251001124", "Device Serial Number (AMD): <removed>"]
      - ["0,GPU-3f2a9b0c11d4e5f6", "0,<removed>"]
      - ["serial number: unknown, zaphods, Valid Device LUID   No"]
  - identity: [Łukasz Jörg, ПК-ИВАНА, 'D:\Profiles\Łukasz Jörg\']
    texts:
      - ['d:/x D:/Profiles/Łukasz Jörg/a.cl D:\\Profiles\\Łukasz Jörg', 'd:/x ~/a.cl ~']
      - ["łukasz JÖRG on пк-ивана", "<user> on <host>"]
  - identity: [max, gfx900, /]
    texts:
      - ["the max of gfx900:xnack+ in /usr/lib"]
      - ["/scratch/max/a /tmp/build-gfx900.1/b", "/scratch/<user>/a /tmp/build-<host>.1/b"]
      - ["Username: max, HOST=gfx900, max@gfx900", "Username: <user>, HOST=<host>, <user>@<host>"]
  - identity: [kernel, "", ""]
    texts:
      - ["kernel void k() in /media/kernel/disk", "kernel void k() in /media/<user>/disk"]
  - identity: ["a.b+c(d)$", "", /root]
    texts:
      - ["a.b+c(d)$ aXbbcd /root/.cache /chroot/root/x", "<user> aXbbcd ~/.cache /chroot/root/x"]
