# Passes on: pocl-3.1, intel
clrepro: 1
title: Images of each kind, samplers, a sub-buffer, structs, halves and vectors, as a kernel sees them
programs:
  main:
    code: |
      typedef struct { char tag; double wide; } inner;
      typedef struct { uchar first; int3 three; inner nested; short several[3]; long2 pair; char last; } outer;
      typedef struct __attribute__((packed)) { char tag; int value; } tight;
      kernel void look(global float *out, global half *halves, global short3 *triples,
                       outer o, tight t, uchar3 small, float16 big,
                       read_only image1d_t line, read_only image1d_array_t lines, read_only image2d_t flat,
                       read_only image2d_array_t flats, read_only image3d_t cube, write_only image2d_t painted,
                       sampler_t edge, sampler_t wrap)
      {
          *out++ = o.first + o.three.z + o.nested.tag + o.nested.wide + o.several[2] + o.pair.y + o.last;
          *out++ = t.tag + t.value;
          *out++ = small.z + big.sf;
          *out++ = read_imagef(line, edge, 9).w;
          *out++ = read_imagei(lines, edge, (int2)(0, 1)).x;
          *out++ = read_imagef(flat, wrap, (float2)(1.5f, 0.25f)).x;
          *out++ = read_imageui(flats, edge, (int4)(0, 1, 1, 0)).y;
          *out++ = read_imagef(cube, edge, (int4)(1, 0, 1, 0)).x;
          vstore_half(2 * vload_half(0, halves), 1, halves);
          triples[1] += triples[0].zyx;
          write_imagei(painted, (int2)(1, 0), (int4)(-1, 2, -3, 4));
      }
buffers:
  whole: {type: float, count: 1032, data: {fill: -1}}
  out: {of: whole, offset: 1024}
  halves: {type: half, data: [0.3, 0]}
  triples: {type: short3, data: [[1, 2, 3], [10, 20, 30]]}
images:
  line: {size: 2, channel: unorm_int8, data: [0, 0, 0, 0, 0, 0, 0, 255]}
  lines: {size: 2, layers: 2, channel: signed_int16, data: {start: -20}}
  flat: {size: [2, 2], channel: float, data: {start: 0}}
  flats: {size: [1, 2], layers: 2, channel: unsigned_int32, data: {start: 0}}
  cube: {size: [2, 2, 2], channel: half_float, data: {start: 0, step: 0.25}}
  painted: {size: [2, 1], channel: signed_int8, flags: write_only}
samplers:
  edge: {}
  wrap: {normalized: true, addressing: repeat, filter: linear}
steps:
  - {write: painted, data: {fill: 0}}
  - kernel: look
    global: 1
    args:
      - out
      - halves
      - triples
      - struct:
          first: {uchar: 1}
          three: {int3: [0, 0, 2]}
          nested: {struct: [{char: 4}, {double: 8}]}
          several: {short: [0, 0, 16]}
          pair: {long2: [0, 32]}
          last: {char: 64}
      - {struct: [{char: 1}, {int: 70000}], packed: true}
      - {uchar3: [0, 0, 200]}
      - {float16: 0.5}
      - line
      - lines
      - flat
      - flats
      - cube
      - painted
      - edge
      - wrap
  - {read: whole, offset: 1023, expect: [-1, 127, 70001, 200.5, 1, -12, 2, 13, 5]}
  - {read: halves, expect: [0.3, 0.6]}
  - {read: triples, expect: [[1, 2, 3], [13, 22, 31]]}
  - {read: painted, expect: [0, 0, 0, 0, -1, 2, -3, 4]}
  - {read: flats, origin: [0, 1, 1], region: [1, 1, 1], expect: [12, 13, 14, 15]}
  - {read: lines, origin: [1, 1], region: [1, 1], expect: [-8, -7, -6, -5]}
