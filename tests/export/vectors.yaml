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
