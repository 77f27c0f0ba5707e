"""What `check` makes of USM and command buffers: each flaw beside the nearest spec that does not have it."""

import pytest

from clrepro.plan.check import check
from clrepro.plan.ops import Call, walk
from clrepro.spec.draft import draft_at
from clrepro.spec.problems import SpecError

HEAD = """
programs: {main: {code: "kernel void bump(global int *p) { p[get_global_id(0)] += 1; }"}}
queues: {queue: {}, loose: {out_of_order: true}}
buffers:
  a: {type: int, count: 4}
  b: {type: int, count: 4}
  shared: {type: int, count: 4, svm: usm_shared, data: {fill: 0}}
  other: {type: int, count: 4, svm: usm_shared}
  far: {type: int, count: 4, svm: usm_device}
steps:
"""
BUMP = "{kernel: bump, args: [shared], global: 4, event: bumped}"
VERIFY = "{verify: shared, expect: {fill: 1}}"
FREE, BLOCKING_FREE = "{release: shared}", "{call: clMemBlockingFreeINTEL, args: {ptr: shared}}"
IS_OVER = "{query: CL_EVENT_COMMAND_EXECUTION_STATUS, of: bumped, expect: CL_COMPLETE}"
EXEC_INFO = """call: clSetKernelExecInfo
    args: {kernel: bump, param_name: CL_KERNEL_EXEC_INFO_%s_INTEL, param_value: %s}"""
OPEN_ALL, LIST_OTHER = (
    EXEC_INFO % ("INDIRECT_SHARED_ACCESS", "{uint: 1}"),
    EXEC_INFO % ("USM_PTRS", "[other]"),
)
READ_B = "{read: b, expect: {fill: 7}}"


def on_batch(function, arguments=""):
    return f"{{call: cl{function}KHR, args: {{command_buffer: batch, {arguments}}}}}"


def create(arguments=""):
    return f"{{call: clCreateCommandBufferKHR, args: {{{arguments}}}, result: batch}}"


FILL = on_batch("CommandFillBuffer", "buffer: a, pattern: {int: 7}, size: 16, sync_point: filled")
COPY = on_batch("CommandCopyBuffer", "src_buffer: a, dst_buffer: b, size: 16")
COPY_AFTER = on_batch(
    "CommandCopyBuffer", "src_buffer: a, dst_buffer: b, size: 16, sync_point_wait_list: filled"
)
LAUNCH = on_batch("CommandNDRangeKernel", "kernel: bump, global_work_size: 4")
BARRIER, FINALIZE, RUN = map(
    on_batch, ("CommandBarrierWithWaitList", "FinalizeCommandBuffer", "EnqueueCommandBuffer")
)
LOOSE = create("queues: [loose]")
SIMULTANEOUS = create("properties: {CL_COMMAND_BUFFER_FLAGS_KHR: CL_COMMAND_BUFFER_SIMULTANEOUS_USE_KHR}")
ON_SHARED, ON_A = (f"{{set_arg: bump, index: 0, value: {name}}}" for name in ("shared", "a"))
CASES = [
    ([BUMP, "finish: queue", VERIFY, FREE], None),
    ([BUMP, VERIFY], "race"),
    (["{verify: other, expect: {fill: 0}}"], "undefined"),
    ([BUMP, FREE], "released"),
    ([BUMP, BLOCKING_FREE, IS_OVER], None),
    ([BUMP, "{call: clMemBlockingFreeINTEL, args: {ptr: other}}", IS_OVER], "race"),
    (["user_event: gate", "{fill_buffer: shared, value: 1, after: gate}", BLOCKING_FREE], "deadlock"),
    ([FREE, BUMP], "released"),
    ([FREE, "{query: CL_MEM_ALLOC_TYPE_INTEL, of: shared}"], None),
    ([OPEN_ALL, BUMP, "release: other"], None),
    ([OPEN_ALL, BUMP, "finish: queue", "{verify: other, expect: {fill: 1}}"], None),
    ([LIST_OTHER, BUMP, "release: far"], None),
    ([LIST_OTHER, BUMP, "release: other"], "released"),
    ([create(), FILL, COPY, FINALIZE, "release: a", RUN, READ_B], None),
    ([create(), FILL, COPY, FINALIZE, READ_B], "undefined"),
    ([create(), COPY, FILL, FINALIZE, RUN, READ_B], "undefined"),
    ([create(), FILL, COPY, FINALIZE, RUN, "{read: b, queue: loose, expect: {fill: 7}}"], "race"),
    ([LOOSE, FILL, COPY, FINALIZE, RUN, "finish: loose", READ_B], "race"),
    ([LOOSE, FILL, COPY_AFTER, FINALIZE, RUN, "finish: loose", READ_B], None),
    ([LOOSE, FILL, BARRIER, COPY, FINALIZE, RUN, "finish: loose", READ_B], None),
    ([create(), FILL, RUN], "arguments"),
    ([create(), FINALIZE, FILL], "arguments"),
    ([create(), LAUNCH], "arguments"),
    ([create(), FILL, FINALIZE, RUN, RUN], "race"),
    ([create(), FILL, FINALIZE, RUN, "finish: queue", RUN], None),
    ([SIMULTANEOUS, FILL, FINALIZE, RUN, RUN], None),
    ([create(), ON_SHARED, LAUNCH, ON_A, FINALIZE, RUN, VERIFY], "race"),
    ([create(), ON_A, LAUNCH, "release: [bump, a]", FINALIZE, RUN, "release: batch"], None),
    ([create(), ON_SHARED, LAUNCH, FINALIZE, FREE, RUN], "released"),
    ([create(), FINALIZE, "release: batch", RUN], "released"),
]


@pytest.fixture
def checked(write_spec):
    return lambda *steps: check(draft_at(write_spec(HEAD + "".join(f"  - {step}\n" for step in steps))))


@pytest.mark.parametrize(("steps", "kind"), CASES)
def test_finding(checked, steps, kind):
    spec = checked(*steps)
    assert {finding.kind for finding in spec.findings(None, spec.plans[None])} == {kind} - {None}


def test_the_verbs_use_the_functions_of_usm(checked):
    plan = checked(
        "{call: clDeviceMemAllocINTEL, args: {size: 16}, result: block}",
        "{fill_buffer: block, value: 1}",
        "{kernel: bump, args: [{of: block, offset: 4}], global: 1}",
        "{copy: block, to: shared}",
        "{read: block}",
        "release: block",
    ).plans[None]
    called = [
        op.function for step, op in walk(plan.steps) if isinstance(op, Call) and step.where[0] == "steps"
    ]
    assert [name for name in called if not name.endswith("INTEL")] == [
        "clCreateKernel",
        "clEnqueueNDRangeKernel",
    ]
    assert len(called) == 8


@pytest.mark.parametrize(
    ("step", "message"),
    [
        ("{store: far, data: {fill: 1}}", "'far' is device memory, which the host cannot reach; use 'write'"),
        ("{map: shared}", "is USM, which is never mapped"),
        ("{copy: shared, to: a}", "no copy between a buffer and USM"),
        ("{kernel: bump, args: [{of: shared, offset: 17}], global: 1}", "past the end of 'shared'"),
        ("{kernel: bump, args: [{offset: 1}], global: 1}", "a value is one of"),
        (on_batch("CommandSVMMemcpy", "src_ptr: far, dst_ptr: {expect: [1]}"), "only records the command"),
    ],
)
def test_a_misuse_is_refused(checked, step, message):
    with pytest.raises(SpecError, match=message):
        checked(create(), step)
