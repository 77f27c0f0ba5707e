import json
import re

import pytest

from clrepro.opencl.functions import function, function_names
from clrepro.opencl.types import HANDLES
from clrepro.plan.check import check, check_document
from clrepro.plan.ops import Call, Check, Constant, walk
from clrepro.spec.draft import draft_at
from clrepro.spec.files import Folder
from clrepro.spec.problems import SpecError
from clrepro.worker.calls import Caller

OBJECTS = """\
programs: {main: {code: "kernel void k(void) {}"}}
buffers: {block: {type: int, count: 4}, shared: {type: int, count: 4, svm: coarse}}
images: {flat: {size: [2, 2], channel: float}, rows: {size: 2, layers: 2, channel: float}}
samplers: {style: {}}
host: {small: {type: uchar, count: 3}}
steps:
  - user_event: gate
  - {call: clCreateCommandBufferKHR, result: batch}
"""
NAMES = {
    "cl_platform_id": "platform",
    "cl_device_id": "device",
    "cl_context": "context",
    "cl_command_queue": "queue",
    "cl_mem": "flat",
    "cl_sampler": "style",
    "cl_program": "main",
    "cl_kernel": "k",
    "cl_event": "gate",
    "cl_command_buffer_khr": "batch",
}
NEVER_RIGHT = [{"nonsense": 1}, [{"nonsense": 1}], {"of": "nowhere"}, {"file": "absent"}, {"hex": "x"}]
ODD = [
    *(None, True, -1, 1.5, 2**64, "", "\0", "a|b", "CL_TRUE", "block", "small", "shared", "end", "fresh"),
    *([], [[]], [None], [1, "block"], [[1], 2], ["small"], {}, {"of": 1}, {"of": "small", "offset": 2**63}),
    *({"int": "x"}, {"int": 1}, {"local_bytes": 1}, {"struct": []}, {"struct": [None]}, {"packed": True}),
    *(
        {"expect": []},
        {"expect": None},
        {"expect": {"contains": []}},
        {"result": "block"},
        {"result": "fresh"},
    ),
    *({"count": 0}, {"count": 2**62}, {"data": []}, {"expect": {"variant": "x"}}, {"hex": "00", "count": 1}),
]

NEED_A_CALLBACK = {name for name in function_names() if function(name).needs_callback}


@pytest.fixture
def lowered(write_spec):
    """The plan for some steps after the objects."""

    def lower(*steps):
        return check(draft_at(write_spec(OBJECTS + "".join(f"  - {step}\n" for step in steps)))).plans[None]

    return lower


def arguments_of(plan, name):
    (call,) = (op for _, op in walk(plan.steps) if isinstance(op, Call) and op.function == name)
    values = (value.value if isinstance(value, Constant) else value for value in call.args)
    return dict(zip((each.name for each in function(name).parameters), values, strict=True))


def steps_with(values):
    """For each parameter of each function, a call that is sound but for that parameter's value."""
    for name in sorted(set(function_names()) - NEED_A_CALLBACK):
        parameters = function(name).parameters
        plain = [each for each in parameters if not each.is_pointer and each.ctype != "callback"]
        sound = {each.name: NAMES[each.ctype] if each.ctype in HANDLES else 0 for each in plain}
        for parameter in parameters:
            yield parameter, [{"call": name, "args": sound | {parameter.name: value}} for value in values]


def test_a_wrong_value_for_any_parameter_is_refused_on_its_line(write_spec):
    steps = [step for _, steps in steps_with(NEVER_RIGHT) for step in steps]
    first_line = OBJECTS.count("\n") + 3
    for start in range(0, len(steps), 60):
        batch = steps[start : start + 60]
        with pytest.raises(SpecError) as refusal:
            check(draft_at(write_spec(OBJECTS + "".join(f"  - {json.dumps(step)}\n" for step in batch))))
        lines = {int(line) for line in re.findall(r"spec\.yaml:(\d+):\d+: error: \S", str(refusal.value))}
        assert [step for at, step in enumerate(batch) if first_line + at not in lines] == []


@pytest.mark.slow
def test_an_odd_value_is_refused_or_can_be_passed_to_a_driver(write_spec):
    folder = write_spec(OBJECTS)
    base = draft_at(folder).raw
    kinds = {(each.name, each.ctype, each.const, each.length): steps for each, steps in steps_with(ODD)}
    queries = ["CL_DEVICE_NAME", "CL_DEVICE_TYPE", "CL_DEVICE_PLATFORM", "CL_DEVICE_MAX_WORK_ITEM_SIZES"]
    asked = [{"query": name, "expect": value} for name in (*queries, "CL_CONTEXT_DEVICES") for value in ODD]
    small = {key: base[key] for key in base if key != "programs"}
    accepted = 0
    for step in [*asked, *(step for steps in kinds.values() for step in steps)]:
        document = base if {"main", "k"} & set(map(str, step.get("args", {}).values())) else small
        try:
            plan = check_document(document | {"steps": [*base["steps"], step]}, Folder(folder)).plans[None]
        except SpecError as error:
            assert re.search(r": error: \S", str(error)), step
            continue
        call = [op for op in plan.steps[-2].ops if isinstance(op, Call)][-1]
        Caller(dict.fromkeys(plan.variables, 0)).prepare(call, lambda *_: 0)()
        accepted += 1
    assert accepted > 500


READ_IMAGE = "clEnqueueReadImage, args: {blocking_read: true, origin: [0, 0, 0], region: [2, 2, 1], "
FORMAT = "image_format: {image_channel_order: CL_RGBA, image_channel_data_type: CL_FLOAT}"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            "clEnqueueReadBuffer, args: {buffer: block, blocking_read: true, size: 4, ptr: small}",
            "4 bytes of 'ptr', which has 3",
        ),
        (
            "clCreateBuffer, args: {size: 2, host_ptr: {of: small, offset: 2}}",
            "2 bytes of 'host_ptr', which has 1",
        ),
        ("clWaitForEvents, args: {num_events: 2, event_list: [gate]}", "2 items of 'event_list'"),
        (
            "clEnqueueNDRangeKernel, args: {kernel: k, global_work_offset: [0], global_work_size: [4, 4]}",
            "2 items of 'global_work_offset'",
        ),
        (
            "clCreateProgramWithBinary, args: {device_list: [device], binaries: [small, small]}",
            "2 items of 'device_list'",
        ),
        ("clCreateProgramWithSource, args: {strings: [abc], lengths: [4]}", "more than the 3 bytes"),
        (READ_IMAGE + "image: flat, row_pitch: 64, ptr: {count: 64}}", "96 bytes of 'ptr'"),
        (READ_IMAGE + "image: rows, slice_pitch: 128, ptr: {count: 64}}", "160 bytes of 'ptr'"),
        (
            "clEnqueueCopyImage, args: {src_image: flat, dst_image: flat, region: [1, 1]}",
            "3 items of 'region'",
        ),
        ("clEnqueueFillImage, args: {image: flat, fill_color: {float: 1}}", "16 bytes of 'fill_color'"),
        (
            "clEnqueueReadBufferRect, args: {buffer: block, blocking_read: true, host_origin: [1, 1, "
            "0], region: [2, 1, 1], ptr: small}",
            "5 bytes of 'ptr'",
        ),
        (
            "clCreateImage2D, args: {" + FORMAT + ", image_width: 2, image_height: 1, host_ptr: small}",
            "32 bytes of 'host_ptr'",
        ),
        ("clCreateImage, args: {image_desc: small}", "1 items of 'image_desc', which has 0"),
        ("clGetHostTimer, args: {host_timestamp: small}", "1 items of 'host_timestamp', which has 0"),
        (
            "clCreateSubBuffer, args: {buffer: block, buffer_create_type: 0, buffer_create_info: small}",
            "16 bytes",
        ),
        ("clEnqueueMarker, args: {event: [one, two]}", "takes one name"),
        ("clSetEventCallback", "clSetEventCallback does nothing without a callback"),
    ],
)
def test_what_would_be_the_specs_own_fault_is_refused(lowered, call, message):
    with pytest.raises(SpecError, match=re.escape(message)):
        lowered(f"{{call: {call}}}")


def test_one_name_where_addresses_are_wanted_is_a_list_of_one(lowered):
    plan = lowered(
        "{call: clGetProgramInfo, args: {program: main, param_name: CL_PROGRAM_BINARIES, "
        "param_value: small}}",
        "{call: clEnqueueSVMFree, args: {svm_pointers: shared}}",
        "{call: clSVMAlloc, args: {size: 4}, result: shared}",
    )
    assert arguments_of(plan, "clGetProgramInfo")["param_value"].items[0].name == "small"
    assert arguments_of(plan, "clEnqueueSVMFree")["svm_pointers"].items[0].name == "shared"


def test_a_null_that_is_spelled_out_stays_null(lowered):
    arguments = "param_name: CL_CONTEXT_DEVICES, param_value: {expect: [device]}, param_value_size_ret: null"
    plan = lowered(f"{{call: clGetContextInfo, args: {{{arguments}}}}}")
    assert arguments_of(plan, "clGetContextInfo")["param_value_size_ret"] is None


def test_a_fill_of_host_memory_is_checked_once_it_has_run(lowered):
    plan = lowered("{call: clEnqueueSVMMemFill, args: {svm_ptr: {expect: [7, 7]}, pattern: {uchar: 7}}}")
    assert [op.deferred for _, op in walk(plan.steps) if isinstance(op, Check)] == [True]


@pytest.mark.parametrize(
    ("call", "feature"),
    [
        ("clSVMAlloc, args: {size: 4}", "coarse-grained SVM"),
        ("clCreatePipe, args: {pipe_packet_size: 4, pipe_max_packets: 4}", "pipes"),
    ],
)
def test_an_optional_feature_that_the_device_lacks_is_skipped(replay_on, write_spec, call, feature):
    result = replay_on("rusticl", write_spec(f"steps: [{{call: {call}}}]"))
    assert result["verdict"] == "skipped" and f"the spec needs {feature}" in result["reason"]
