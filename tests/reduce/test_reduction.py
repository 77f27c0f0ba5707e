"""What is refused on paper, before any driver could be blamed for it."""

import pytest

from clrepro.bundle.reader import open_bundle
from clrepro.reduce.candidate import TAG, Candidate, Workspace, tagged, without_references
from clrepro.reduce.first_runs import attempts_needed
from clrepro.reduce.reduction import Reduction, Rejected
from clrepro.reduce.runner import Runner
from clrepro.reduce.signature import Signature
from clrepro.results.result import Attempts
from clrepro.run.options import Options

HEAD = """
programs:
  main:
    code: |
      kernel void bump(global int *to) { to[get_global_id(0)] += 1; }
      kernel void add(global int *to, global const int *from) { to[0] += from[0]; }
      kernel void say(void) { printf("hello"); }
queues: {one: {}, two: {}}
buffers:
  a: {type: int, count: 512, data: {fill: 0}}
  b: {type: int, count: 512, data: {fill: 0}}
  c: {type: int, count: 512, data: {fill: 0}}
  low: {of: a, count: 256}
  high: {of: a, offset: 256}
  blank: {type: int, count: 512}
  shared: {type: int, count: 4, svm: coarse, data: {fill: 0}}
steps:
"""
BUMP = "{kernel: bump, args: [a], global: 4}"
READ = "{read: a, expect: {fill: 1}}"


@pytest.fixture
def reducing(write_spec, tmp_path):
    """The last step fails. Steps are numbered from 1."""

    def make(*steps, good=False, tail=""):
        with open_bundle(write_spec(HEAD + "".join(f"  - {step}\n" for step in steps) + tail)) as bundle:
            best = Candidate(tagged(bundle.spec.document), Workspace.copy_of(bundle.spec, tmp_path))
        best = Candidate(best.document, best.files, max(best.steps))
        signature = Signature({"symptom": "wrong-output" if "stdout" in tail else "wrong-result"}, (), True)
        return Reduction(best, signature, Runner(Options(), Options() if good else None))

    return make


def dropping(reduction, tag):
    return reduction.best.changing(lambda step: None if step[TAG] == tag else step)


def refusal(reduction, candidate):
    with pytest.raises(Rejected) as rejection:
        changed = reduction.inspected(candidate, reduction.best)
        reduction.proven(candidate, reduction.best, changed, is_alone=True)
    assert not reduction.runner.runs
    return str(rejection.value)


def cone(reduction):
    return sorted(tag for tag in reduction.best.flow.cone(reduction.anchors) if isinstance(tag, int))


@pytest.mark.parametrize("good", [False, True])
def test_dropping_the_signal_of_a_user_event_is_rejected(reducing, good):
    gated = "{kernel: bump, args: [a], global: 4, after: [gate]}"
    reduction = reducing("user_event: gate", gated, "signal: gate", "finish: one", good=good)
    assert refusal(reduction, dropping(reduction, 3)) in ("deadlock", "unsignalled")
    # The passes take the event away with its signal.
    assert list(reduction.best.without([3]).plain["steps"][0]) == ["kernel", "args", "global"]


def test_dropping_the_kernel_before_a_read_is_rejected(reducing):
    reduction = reducing(BUMP, READ)
    assert refusal(reduction, dropping(reduction, 1)) == "changed values"
    assert refusal(reduction, reduction.best.without([1])) == "lost the failing step"


def test_a_read_needs_only_the_recorded_commands_that_lead_to_it(reducing):
    def on_batch(function, arguments=""):
        return f"{{call: cl{function}KHR, args: {{command_buffer: batch, {arguments}}}}}"

    reduction = reducing(
        "{call: clCreateCommandBufferKHR, result: batch}",
        on_batch("CommandFillBuffer", "buffer: b, pattern: {int: 1}, size: 4, sync_point: filled"),
        "{set_arg: bump, index: 0, value: a}",
        on_batch("CommandNDRangeKernel", "kernel: bump, global_work_size: 4, sync_point_wait_list: [filled]"),
        on_batch("FinalizeCommandBuffer"),
        on_batch("EnqueueCommandBuffer"),
        READ,
    )
    assert cone(reduction) == [1, 3, 4, 5, 6, 7]
    assert not reduction.inspected(reduction.best.without([2]), reduction.best)
    for needed in (4, 6):
        assert refusal(reduction, dropping(reduction, needed)) == "changed values"


def test_a_good_driver_cannot_vouch_for_uninitialised_memory(reducing):
    steps = "{fill_buffer: blank, value: 0}", "{kernel: bump, args: [blank], global: 4}"
    reduction = reducing(*steps, "{read: blank, expect: {fill: 1}}", good=True)
    assert refusal(reduction, dropping(reduction, 1)) == "uninitialised"


def test_a_kernel_gets_no_new_values_unless_its_bounds_are_checked(reducing):
    reduction = reducing("{fill_buffer: a, value: 0}", BUMP, READ, good=True)
    assert refusal(reduction, dropping(reduction, 1)) == "nothing checks the kernels"


def test_dropping_a_wait_or_a_flush_is_rejected(reducing):
    launch = "{kernel: bump, args: [low], global: 4, queue: two, event: done}"
    reduction = reducing(launch, "flush: two", "{read: a, after: [done], expect: {fill: 1}}", good=True)
    unordered = reduction.best.changing(lambda step: without_references(step, ["done"]))
    assert refusal(reduction, unordered) == "race"
    assert refusal(reduction, dropping(reduction, 2)) == "unflushed"


def test_a_finish_that_orders_two_queues_stays(reducing):
    reduction = reducing("{kernel: bump, args: [a], global: 4, queue: two}", "finish: two", READ)
    assert refusal(reduction, dropping(reduction, 2)) == "race"


@pytest.mark.parametrize("flag", ["CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE", 1])
def test_a_barrier_that_orders_an_out_of_order_queue_stays(reducing, flag):
    made = f"call: clCreateCommandQueueWithProperties, args: {{properties: [CL_QUEUE_PROPERTIES, {flag}]}}"
    steps = "{fill_buffer: a, value: 1, queue: loose}", "barrier: loose", "{read: a, queue: loose}"
    reduction = reducing(f"{{{made}, result: loose}}", *steps)
    assert refusal(reduction, dropping(reduction, 3)) == "race"


def test_merging_queues_into_a_deadlock_is_rejected(reducing):
    steps = "user_event: gate", "{marker: one, after: [gate]}", "{read: b, queue: two}", "signal: gate", READ
    reduction = reducing(*steps)
    merged = reduction.best.changing(lambda step: step | {"queue": "one"} if "read" in step else step)
    assert refusal(reduction, merged) == "deadlock"


def test_the_cause_of_an_expected_error_stays(reducing):
    steps = "user_event: gate", "{signal: gate, status: -1}", "{marker: one, after: [gate], event: late}"
    reduction = reducing(
        *steps, "{wait: [late], returns: CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST}", good=True
    )
    assert refusal(reduction, reduction.best.without([1])) == "changed a call that ought to fail"


def test_the_wait_before_a_status_query_stays(reducing):
    query = "{query: CL_EVENT_COMMAND_EXECUTION_STATUS, of: done, expect: CL_COMPLETE}"
    reduction = reducing("{marker: one, event: done}", "finish: one", query)
    assert refusal(reduction, dropping(reduction, 2)) == "changed values"


def test_a_store_into_one_region_of_an_image_does_not_hide_that_into_another(reducing):
    steps = []
    for name, x in (("left", 0), ("right", 1)):
        where = f"origin: [{x}, 0, 0], region: [1, 2, 1], image_row_pitch: {{}}"
        mapping = f"image: tile, blocking_map: true, map_flags: CL_MAP_WRITE, {where}"
        steps += [
            f"{{call: clEnqueueMapImage, args: {{{mapping}}}, result: {name}}}",
            f"{{store: {name}, data: {{fill: 1}}}}",
            f"{{call: clEnqueueUnmapMemObject, args: {{memobj: tile, mapped_ptr: {name}}}}}",
        ]
    tail = "images: {tile: {size: [2, 2], channel: float, data: {fill: 0}}}"
    reduction = reducing(*steps, "{read: tile, expect: {fill: 1}}", tail=tail)
    assert refusal(reduction, dropping(reduction, 2)) == "changed values"


def test_a_retain_stays_while_a_release_counts_on_it(reducing):
    reduction = reducing("{call: clRetainMemObject, args: {memobj: a}}", "release: a", READ)
    assert refusal(reduction, dropping(reduction, 1)) == "released"


def test_fewer_rounds_change_what_follows_the_loop(reducing):
    reduction = reducing(f"{{repeat: 8, steps: [{BUMP}]}}", READ)
    fewer = reduction.best.changing(lambda step: step | {"repeat": 4} if "repeat" in step else step)
    assert refusal(reduction, fewer) == "changed values"


@pytest.mark.parametrize(
    ("steps", "needed"),
    [
        pytest.param(
            ["{fill_buffer: low, value: 1}", "{fill_buffer: high, value: 1}", "{read: a, offset: 256}"],
            [2, 3],
            id="sub-buffers",
        ),
        pytest.param([BUMP, "{fill_buffer: a, value: 1}", READ], [2, 3], id="overwritten"),
        pytest.param(
            [BUMP, "{fill_buffer: a, value: 1, count: 1}", READ], [1, 2, 3], id="partly-overwritten"
        ),
        pytest.param(["{kernel: add, args: [b, a], global: 1}", READ], [2], id="const-argument"),
        pytest.param(
            [
                "{set_arg: bump, index: 0, value: b}",
                "{set_arg: bump, index: 0, value: a}",
                "{kernel: bump, global: 1}",
                READ,
            ],
            [2, 3, 4],
            id="arguments-stay-set",
        ),
        pytest.param(
            ["{repeat: 5, steps: [{copy: b, to: a}, {copy: c, to: b}, {fill_buffer: c, value: 1}]}", READ],
            [2, 3, 4, 5],
            id="carried-over-rounds",
        ),
        pytest.param(["{map: low, data: {fill: 1}}", "unmap: low", "read: b", READ], [1, 2, 4], id="mapping"),
        pytest.param(
            [
                "{kernel: bump, args: [shared], global: 1}",
                BUMP,
                "{map: shared}",
                "unmap: shared",
                "read: shared",
            ],
            [1, 3, 4, 5],
            id="svm",
        ),
        pytest.param(
            ["{call: clEnqueueCopyBuffer, args: {src_buffer: b, dst_buffer: a, size: 4}}", "read: c", READ],
            [1, 3],
            id="call",
        ),
    ],
)
def test_a_read_depends_on_exactly_its_producers(reducing, steps, needed):
    assert cone(reducing(*steps)) == needed


def test_output_depends_on_the_kernels_that_print(reducing):
    assert cone(reducing("{kernel: say, global: 1}", BUMP, tail="expected: {stdout: hello}")) == [1]


def test_a_removed_step_leaves_no_loose_ends(reducing):
    steps = (
        "{id: first, kernel: bump, args: [b], global: 1, event: done}",
        "wait: [done]",
        "release: [done, bump, b]",
    )
    reduction = reducing(*steps, READ, tail="variants: {wide: {steps: {first: {global: 2}}, timeout: 9}}")
    smaller = reduction.best.without([1])
    assert smaller.plain["steps"] == [{"release": ["b"]}, {"read": "a", "expect": {"fill": 1}}]
    assert smaller.plain["variants"] == {"wide": {"timeout": 9}}
    assert reduction.is_harmless(smaller)


def test_a_rarer_bug_gets_more_attempts():
    found = [
        attempts_needed(Attempts.from_json({"total": total, "reproduced": seen}))
        for total, seen in ((1, 1), (9, 5), (19, 2))
    ]
    assert found == [1, 5, 29]
