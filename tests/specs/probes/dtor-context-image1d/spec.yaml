clrepro: 1
title: A context is never destroyed once a 1D image has been made over a buffer
requires: {opencl: '3.0'}
buffers:
  pixels: {type: uchar, count: 1024, data: {fill: 0}}
steps:
  - {callback: gone, of: context}
  - call: clCreateImage
    args:
      flags: CL_MEM_READ_WRITE
      image_format: {image_channel_order: CL_RGBA, image_channel_data_type: CL_UNSIGNED_INT8}
      image_desc: {image_type: CL_MEM_OBJECT_IMAGE1D_BUFFER, image_width: 256, buffer: pixels}
    result: image
  - release: [image, pixels, queue, context]
  - {id: outcome, called: gone, times: 1, timeout: 2}
observed: {symptom: wrong-result, step: outcome}
