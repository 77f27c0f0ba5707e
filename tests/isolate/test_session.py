"""Isolates on real drivers, and on doubles that corrupt, crash or hang."""

import time

import pytest

from clrepro.bundle.reader import open_bundle
from clrepro.isolate import sampling, session
from clrepro.isolate.cut import cut, segments
from clrepro.isolate.request import Request
from clrepro.isolate.writing import save
from clrepro.spec.files import Folder
from tests.doubles import Fault, corrupting, tracing
from tests.drivers import BUNDLES, need_driver

# One program for all the tests, so that the drivers' caches spare them most of the compiling.
KERNELS = """
kernel void count(global int *x) { x[get_global_id(0)] += 100; }
kernel void scale(global float *out, global const float *in, float by) {
    out[get_global_id(0)] = in[get_global_id(0)] * by + 0.1f;
}
kernel void join(global int *low, global int *high, global int *again, local int *room, global int *none) {
    int me = get_local_id(0);
    room[me] = low[me];
    barrier(CLK_LOCAL_MEM_FENCE);
    high[me] = room[3 - me] + (again == low) + (none ? 0 : 1000);
}
kernel void blend(read_only image2d_t in, sampler_t how, write_only image2d_t out) {
    int2 at = (int2)(get_global_id(0), get_global_id(1));
    write_imagef(out, at, read_imagef(in, how, at + 1) + 1);
}
kernel void compact(global int *total, global int *list) { list[atomic_inc(total)] = get_global_id(0) + 100; }
kernel void accumulate(global int *sum) { sum[get_global_id(0)] += 100; }
"""
CHAIN = """
buffers:
  counts: {type: int, count: 64, data: {start: 0}}
  first: {type: float, count: 64, data: {random: 1}}
  second: {type: float, count: 64}
steps:
  - {repeat: 3, steps: [{kernel: count, args: [counts], global: 64}]}
  - {id: scaling, kernel: scale, args: [second, first, {float: 1.7}], global: 64}
  - {kernel: count, args: [counts], global: 64}
  - read: second
"""
GOOD = "pocl-6.0"


@pytest.fixture
def spec(write_spec):
    return lambda text: write_spec("programs: {main: {source: kernels.cl}}\n" + text, {"kernels.cl": KERNELS})


def document_in(folder):
    with open_bundle(folder) as bundle:
        return bundle.spec.document


def test_the_wrong_launch_becomes_a_spec_of_its_own(isolate, spec, tmp_path, replay_on):
    suspect = corrupting(tmp_path, GOOD, kernel="scale")
    found = isolate(spec(CHAIN), suspect, GOOD)
    assert (found.launch.number, found.launch.kernel, found.launch.step) == (4, "scale", "scaling")
    assert [(row.kernel, row.launches, round(row.worst_error, 3)) for row in found.kernels] == [
        ("count", 4, 0),
        ("scale", 1, 0.1),
    ]
    document = document_in(found.reproducer)
    assert [next(iter(step)) for step in document["steps"]] == ["kernel", "read"]
    assert document["steps"][1]["tolerance"] and document["observed"] == {"symptom": "wrong-result"}
    assert replay_on(suspect, found.reproducer)["verdict"] == "reproduced"
    assert replay_on(GOOD, found.reproducer)["verdict"] == "passed"
    assert document["captured_on"]["driver"] == "6.0"  # so that a device's limits are no failure


def test_a_launch_that_is_right_alone_is_named_with_those_before_it(isolate, spec, tmp_path, replay_on):
    suspect = corrupting(tmp_path, GOOD, nth=3)
    found = isolate(spec(CHAIN), suspect, GOOD)
    assert (found.launch.number, found.launch.needs_earlier_launches) == (3, True)
    assert replay_on(suspect, found.reproducer)["verdict"] == "reproduced"


def test_between_healthy_drivers_free_order_and_undefined_values_name_nothing(isolate, spec, tmp_path):
    text = """
buffers:
  total: {type: int, data: [0]}
  list: {type: int, count: 4096}
  first: {type: float, count: 64, data: {random: 1}}
  second: {type: float, count: 100}
steps:
  - {kernel: compact, args: [total, list], global: 4096, local: 16}
  - {kernel: scale, args: [second, first, {float: 1.7}], global: 64}
  - {read: second}
"""
    found = isolate(spec(text), "intel", GOOD)
    assert found.conclusion == "no-launch-differs" and not found.is_whole_wrong
    assert not (tmp_path / "launch").exists()


EVERY_KIND_OF_ARGUMENT = """
buffers:
  whole: {type: int, count: 4096, data: {start: 0}}
  low: {of: whole, offset: 2048, count: 4}
  high: {of: whole, offset: 3072, count: 4}
  block: {type: int, count: 8, data: {start: 0}, svm: coarse}
  sum: {type: int, count: 8}
images:
  before: {size: [2, 1], channel: float, flags: read_only, data: {start: 0}}
  after: {size: [2, 1], channel: float, flags: [write_only, host_no_access]}
steps:
  - {kernel: join, args: [low, high, low, {local_bytes: 16}, null], global: 4, local: 4}
  - call: clCreateSampler
    args: {normalized_coords: false, addressing_mode: CL_ADDRESS_CLAMP, filter_mode: CL_FILTER_NEAREST}
    result: how
  - {kernel: blend, args: [before, how, after], global: [2, 1]}
  - {create: main.count}
  - call: clSetKernelArgSVMPointer
    args: {kernel: main.count, arg_index: 0, arg_value: {of: block, offset: 16}}
  - {user_event: gate}
  - {kernel: count, global: 4, after: gate}
  - {signal: gate}
  - {kernel: accumulate, args: [sum], global: 8}
  - {call: clCreateProgramWithSource, args: {strings: [{file: kernels.cl}]}, result: own}
  - {call: clBuildProgram, args: {program: own}}
  - {call: clCreateKernel, args: {program: own, kernel_name: count}, result: counter}
  - {call: clCreateBuffer, args: {size: 8}, result: pair}
  - {write: pair, type: int, data: [3, 4]}
  - {call: clSetKernelArg, args: {kernel: counter, arg_index: 0, arg_value: pair}}
  - {call: clEnqueueTask, args: {kernel: counter}}
"""


def test_every_kind_of_argument_is_prepared_and_cut_out(spec, tmp_path, replay_on):
    request = Request(good_drivers=(need_driver(GOOD).argument,))
    with open_bundle(spec(EVERY_KIND_OF_ARGUMENT)) as bundle:
        prepared = session.prepare(bundle.spec, tmp_path / "prepared", request)
    assert [(left.first, "nothing has written" in left.reason) for left in prepared.omissions] == [(4, True)]
    document = document_in(prepared.reproducer)
    expected = {
        1: [[2048, 2049, 2050, 2051], [3052, 3051, 3050, 3049]],
        2: [{"fill": 1}],
        3: [[0, 1, 2, 3, 104, 105, 106, 107]],
        4: [],
        5: [[103, 4]],
    }
    for segment in segments(document):
        alone = {"clrepro": 1, "title": "Alone"} | cut(document, segment)
        assert [step["expect"] for step in alone["steps"] if "read" in step] == expected.pop(segment.number)
        save(alone, Folder(prepared.reproducer), tmp_path / str(segment.number))
        assert replay_on(GOOD, tmp_path / str(segment.number))["verdict"] == "passed"
    assert not expected


def test_good_drivers_that_disagree_name_no_launch(isolate):
    found = isolate(BUNDLES / "mirror-local", GOOD, "pocl-7.1", GOOD)  # it is wrong on PoCL 7.1 alone
    assert found.conclusion == "cannot-tell" and "most of the good devices" in found.omissions[0].reason


@pytest.mark.slow
def test_a_launch_that_crashes_is_found(isolate):
    found = isolate(BUNDLES / "long-kernel-name", "pocl-3.1", GOOD)
    assert (
        document_in(found.reproducer)["observed"] == {"symptom": "crash"} and "SIGABRT" in found.launch.detail
    )


def test_a_limit_of_the_suspect_device_is_no_bug(isolate, spec, tmp_path):
    fault = Fault("clEnqueueNDRangeKernel", "CL_INVALID_WORK_GROUP_SIZE", 4)
    found = isolate(spec(CHAIN), tracing(tmp_path, GOOD, faults=[fault]), GOOD)
    assert found.conclusion == "cannot-tell" and "work-groups" in found.omissions[0].reason


def test_a_launch_that_the_good_driver_cannot_run_is_reported(isolate, spec, tmp_path):
    good = tracing(tmp_path, GOOD, faults=[Fault("clEnqueueNDRangeKernel", "CL_OUT_OF_RESOURCES", 4)])
    found = isolate(spec(CHAIN), GOOD, good)
    assert found.conclusion == "cannot-tell"
    assert [(left.first, "CL_OUT_OF_RESOURCES" in left.reason) for left in found.omissions] == [
        (4, True),
        (5, True),
    ]


def test_every_launch_is_right_and_the_whole_is_wrong(isolate, spec, tmp_path):
    suspect = tracing(tmp_path, GOOD, faults=[Fault("clEnqueueCopyBuffer", "CL_INVALID_VALUE")])
    found = isolate(spec(CHAIN + "  - {copy: first, to: second}\n"), suspect, GOOD)
    assert found.conclusion == "no-launch-differs" and found.is_whole_wrong


def test_a_long_loop_is_sampled_and_says_so(isolate, spec, tmp_path, monkeypatch):
    monkeypatch.setattr(sampling, "HERE", sampling.Budget(launches=10, size=2**20))
    monkeypatch.setattr(sampling, "_MOST_UNROLLED_OPERATIONS", 300)
    found = isolate(
        spec(CHAIN.replace("repeat: 3", "repeat: 500")), corrupting(tmp_path, GOOD, kernel="scale"), GOOD
    )
    assert found.launch.number == 501
    assert [(row.launches, row.compared) for row in found.kernels] == [(501, 9), (1, 1)]
    assert "a sample of 10 of the 502 launches" in found.notes[0]


def test_a_deadline_that_has_passed_ends_the_search(isolate, spec):
    stages = []
    found = isolate(spec(CHAIN), GOOD, GOOD, deadline=time.monotonic(), on_progress=stages.append)
    assert (found.conclusion, found.reason, len(stages)) == ("cannot-tell", "the time ran out", 1)
