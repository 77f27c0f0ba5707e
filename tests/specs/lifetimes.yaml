# Passes on: pocl-3.1
clrepro: 1
title: Each retain adds one reference, and each release takes one away
context: false
steps:
  - {call: clGetPlatformIDs, args: {platforms: [first_platform], num_platforms: {expect: {at_least: 1}}}}
  - {query: CL_PLATFORM_PROFILE, of: first_platform, expect: FULL_PROFILE}
  - {call: clGetDeviceIDs, args: {device_type: CL_DEVICE_TYPE_ALL, devices: [first]}}
  - {query: CL_DEVICE_PLATFORM, of: first, expect: platform}
  - {call: clCreateContextFromType, args: {properties: [CL_CONTEXT_PLATFORM, platform], device_type: CL_DEVICE_TYPE_ALL}, result: context}
  - {call: clRetainContext}
  - {query: CL_CONTEXT_REFERENCE_COUNT, expect: 2}
  - {call: clReleaseContext}
  - {query: CL_CONTEXT_REFERENCE_COUNT, expect: 1}
  - {call: clCreateCommandQueueWithProperties, args: {properties: {CL_QUEUE_PROPERTIES: CL_QUEUE_PROFILING_ENABLE}}, result: line}
  - {query: CL_QUEUE_PROPERTIES, of: line, expect: CL_QUEUE_PROFILING_ENABLE}
  - {call: clRetainCommandQueue}
  - {query: CL_QUEUE_REFERENCE_COUNT, of: line, expect: 2}
  - {call: clReleaseCommandQueue}
  - {query: CL_QUEUE_REFERENCE_COUNT, of: line, expect: 1}
  - {call: clCreateBufferWithProperties, args: {flags: CL_MEM_COPY_HOST_PTR, host_ptr: {type: int, count: 512, data: {start: 0}}}, result: block}
  - {call: clRetainMemObject, args: {memobj: block}}
  - {query: CL_MEM_REFERENCE_COUNT, of: block, expect: 2}
  - {call: clReleaseMemObject, args: {memobj: block}}
  - {query: CL_MEM_REFERENCE_COUNT, of: block, expect: 1}
  - call: clCreateSubBuffer
    args: {buffer: block, buffer_create_type: CL_BUFFER_CREATE_TYPE_REGION, buffer_create_info: {origin: 1024, size: 8}}
    result: part
  - {query: CL_MEM_ASSOCIATED_MEMOBJECT, of: part, expect: block}
  - {read: part, type: int, expect: [256, 257]}
  - call: clCreateSamplerWithProperties
    args: {sampler_properties: {CL_SAMPLER_NORMALIZED_COORDS: true, CL_SAMPLER_FILTER_MODE: CL_FILTER_LINEAR}}
    result: smooth
  - {query: CL_SAMPLER_FILTER_MODE, of: smooth, expect: CL_FILTER_LINEAR}
  - {call: clRetainSampler, args: {sampler: smooth}}
  - {query: CL_SAMPLER_REFERENCE_COUNT, of: smooth, expect: 2}
  - {call: clReleaseSampler, args: {sampler: smooth}}
  - {query: CL_SAMPLER_REFERENCE_COUNT, of: smooth, expect: 1}
  - {call: clCreateUserEvent, result: gate}
  - {call: clRetainEvent, args: {event: gate}}
  - {query: CL_EVENT_REFERENCE_COUNT, of: gate, expect: 2}
  - {call: clReleaseEvent, args: {event: gate}}
  - {query: CL_EVENT_REFERENCE_COUNT, of: gate, expect: 1}
  - {call: clEnqueueBarrierWithWaitList, args: {event_wait_list: [gate], event: held}}
  - {call: clEnqueueMarkerWithWaitList, args: {event_wait_list: [held], event: marked}}
  - {query: CL_EVENT_COMMAND_EXECUTION_STATUS, of: marked, expect: {at_least: CL_RUNNING}}
  - {call: clSetUserEventStatus, args: {event: gate, execution_status: CL_COMPLETE}}
  - {call: clFinish}
  - {query: CL_EVENT_COMMAND_EXECUTION_STATUS, of: marked, expect: CL_COMPLETE}
  - {fill_buffer: block, value: 1, event: filled}
  - {wait: filled}
  - {query: CL_PROFILING_COMMAND_QUEUED, of: filled, result: queued, expect: {at_least: 1}}
  - call: clGetEventProfilingInfo
    args: {event: filled, param_name: CL_PROFILING_COMMAND_END, param_value: {expect: {at_least: queued}}, param_value_size_ret: {expect: 8}}
  - {call: clGetExtensionFunctionAddress, args: {func_name: clIcdGetPlatformIDsKHR}}
  - {call: clGetExtensionFunctionAddressForPlatform, args: {func_name: clIcdGetPlatformIDsKHR}}
  - {call: clGetExtensionFunctionAddressForPlatform, args: {func_name: clNoSuchThing}, returns: RETURNED_NULL}
  - release: [filled, marked, held, gate, smooth, part, block, line, context]
