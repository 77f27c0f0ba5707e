"""Replays as compiled C: threads, callbacks, measurements, and plain specs beside the Python worker."""

import sys

import pytest

from clrepro.bundle.results import valid_result
from clrepro.run.keeper import Keeper
from tests.doubles import Fault, tracing
from tests.drivers import BUNDLES, need_driver, need_program
from tests.export.programs import comparable_facts, export

BUFFER = "buffers: {a: {type: int, count: 4, data: {fill: 0}}}\n"
KERNELS = """
programs:
  main:
    code: |
      kernel void bump(global int *p) { p[get_global_id(0)] += 1; }
      kernel void spin(global int *p, int n) { for (int i = 0; i < n; i++) atomic_inc(p); }
"""
FILLED = "{fill_buffer: a, value: 1, event: filled}"
# The clocks and the memory are real, so these limits are a hundred times from what is measured.
SHORT, LONG = (
    f"[{{kernel: spin, args: [a, {{int: {rounds}}}], global: 1}}, {{finish: queue}}]"
    for rounds in (1, 3_000_000)
)


@pytest.fixture
def replayed(replay_on, write_spec):
    need_program("cc")

    def run(*steps, head=BUFFER, driver="pocl-7.1", **options):
        result = replay_on(driver, write_spec(f"{head}\nsteps: [{', '.join(steps)}]"), **options)
        return valid_result(result, "result")

    return run


def test_threads_and_callbacks_do_their_work(replayed):
    round_ = (
        "{user_event: gate}, {kernel: bump, args: [a], global: 1, event: first}, "
        "{kernel: bump, args: [a], global: 1, after: gate}, "
        "{callback: opening, of: first, steps: [{signal: gate}]}, "
        "{finish: queue}, {called: opening, status: complete}"
    )
    result = replayed(
        f"{{repeat: 20, steps: [{round_}]}}",
        "{threads: 4, steps: [{repeat: 50, steps: [{kernel: bump, args: [a], global: 1}]}, {finish: queue}]}",
        "{read: a, count: 1, expect: [240]}",
        "{callback: gone, of: a}",
        "{called: gone, times: 0}",
        "{release: a}",
        "{called: gone}",
        head=KERNELS + BUFFER,
    )
    assert (result["verdict"], result["executor"], result["notes"]) == ("passed", "native", []), result
    assert result["checked"]["callbacks"] == 22


@pytest.mark.parametrize(
    ("expected", "answer"),
    [
        ("times: 0", ("the number of calls of noted", "0", "1")),
        ("times: 2, timeout: 0.2", ("the number of calls of noted", "2", "1")),
        ("status: failed", ("the status passed to noted", "an error", "CL_COMPLETE")),
    ],
)
def test_other_calls_than_expected_are_a_wrong_result(replayed, expected, answer):
    steps = "{user_event: gate}", "{callback: noted, of: gate}", "{signal: gate}"
    failure = replayed(*steps, f"{{id: count, called: noted, {expected}}}", driver="oclgrind")["failure"]
    assert (failure["symptom"], failure["step"]) == ("wrong-result", "count")
    assert tuple(failure["answer"].values()) == answer


def test_a_callback_whose_steps_never_ran_is_reported(replayed):
    result = replayed("{callback: gone, of: a, steps: [{flush: queue}]}", driver="oclgrind")
    assert result["verdict"] == "passed"
    assert "its steps did not run" in result["notes"][0]


def test_a_hang_names_the_call_of_every_thread(replayed):
    result = replayed(
        "{user_event: gate}",
        "{marker: queue, after: gate}",
        "{threads: [[{finish: queue}], [{repeat: 2, steps: [{id: stuck, wait: gate}]}], "
        "[{query: CL_DEVICE_TYPE}]]}",
        head="timeout: 0.3\nintended: [deadlock]\nobserved: {symptom: hang, call: clWaitForEvents}",
    )
    failure = result["failure"]
    assert (result["verdict"], failure["step"], failure["thread"]) == ("reproduced", "stuck", "thread 2")
    pending = {(call["thread"], call["call"], *call.get("rounds", ())) for call in failure["pending"]}
    assert pending == {("thread 1", "clFinish"), ("thread 2", "clWaitForEvents", 1)}
    assert failure["threads"][0]["name"] == "thread 2"
    assert {"main", "thread 1"} < {thread["name"] for thread in failure["threads"]}


def test_a_thread_may_wait_past_its_timeout_while_another_gets_on(replayed):
    busy = "{repeat: 10000000, steps: [{query: CL_DEVICE_TYPE}]}"
    steps = "{user_event: gate}", f"{{threads: [[{{wait: gate, timeout: 0.2}}], [{busy}, {{signal: gate}}]]}}"
    assert replayed(*steps)["verdict"] == "passed"


@pytest.mark.parametrize("symptom", ["crash", "hang", "wrong-result"])
def test_a_failure_inside_a_callback_is_located_there(replayed, tmp_path, symptom):
    faults = [] if symptom == "wrong-result" else [Fault("clGetEventInfo", symptom)]
    inner = "{query: CL_EVENT_COMMAND_TYPE, of: gate, expect: CL_COMMAND_MARKER, timeout: 0.3}"
    steps = "{user_event: gate}", f"{{callback: noted, of: gate, steps: [{inner}]}}", "{signal: gate}"
    failure = replayed(*steps, "{called: noted}", driver=tracing(tmp_path, faults=faults))["failure"]
    assert [failure[key] for key in ("symptom", "thread", "call")] == [
        symptom,
        "callback noted",
        "clGetEventInfo",
    ]


def test_clrepros_own_memory_is_no_leak(replayed):
    # Each round's read has memory of its own, and a check that waits; each callback has a record.
    round_ = (
        "{read: a, blocking: false, event: done, expect: {fill: 0}}, {callback: noted, of: done}, "
        "{finish: queue}, {called: noted}, {release: done}"
    )
    result = replayed(f"{{repeat: 3000, leak: {{at_most: 60}}, steps: [{round_}]}}")
    assert result["verdict"] == "passed", result["reason"] or result["failure"]


def test_a_leak_is_measured_and_excused_if_it_is_the_specs_own(replayed):
    head = "buffers: {a: {type: uchar, count: 20000, data: {fill: 1}}}\n"
    loop = "{id: making, repeat: 600, leak: {at_most: 1000}, steps: [{create: a}]}"
    result = replayed(loop, head=head + "intended: [growth]", driver="oclgrind")
    (measured,) = result["measurements"]
    assert (result["verdict"], result["failure"]["symptom"]) == ("reproduced", "leak")
    assert result["failure"]["measurement"] == measured
    assert 19_000 < measured["value"] < 23_000
    assert (measured["step"], measured["samples"][0], measured["samples"][-1][0]) == ("making", [0, 0], 600)
    excused = replayed(loop, head=head, driver="oclgrind")
    assert excused["verdict"] == "skipped"
    assert "does not release it" in excused["reason"]


def test_too_few_rounds_to_show_a_leak_are_no_pass(replayed):
    result = replayed(
        "{repeat: 9, leak: {at_most: 1000}, steps: [{query: CL_DEVICE_TYPE}]}", driver="oclgrind"
    )
    assert result["verdict"] == "skipped"
    assert "so few rounds cannot show such growth" in result["reason"]


def test_times_are_compared_with_a_step_a_variant_and_seconds(replayed):
    head = KERNELS + BUFFER + f"variants: {{brief: {{steps: {{slow: {{steps: {SHORT}}}}}}}}}"
    result = replayed(
        f"{{id: long, repeat: 5, time: {{seconds: 20}}, steps: {LONG}}}",
        f"{{repeat: 5, time: {{at_most: 1, of: long}}, steps: {SHORT}}}",
        f"{{id: slow, repeat: 5, time: {{at_most: 1, variant: brief}}, steps: {LONG}}}",
        head=head,
    )
    assert (result["verdict"], result["failure"]["symptom"]) == ("reproduced", "slowdown"), result["reason"]
    assert result["variants"]["brief"]["verdict"] == "passed"
    references = [(measured["clock"], measured.get("reference")) for measured in result["measurements"]]
    assert references == [("processor", None), ("processor", "step long"), ("processor", "variant 'brief'")]


@pytest.mark.parametrize("case", ["struct-arg-size", "mirror-local"])
def test_a_plain_spec_gives_the_same_result_either_way(replay_on, case):
    need_program("cc")
    python, native = (replay_on("pocl-7.1", BUNDLES / case, native=way) for way in (None, True))
    assert (python["executor"], native["executor"]) == ("python", "native")
    assert comparable_facts(python, None) == comparable_facts(native, None)


def test_keep_has_the_output_and_the_values_of_compiled_steps(replayed, tmp_path):
    printing = "programs: {main: {code: 'kernel void say(void) { printf(\"hello\"); }'}}\n"
    steps = "{kernel: say, global: 1}", "{id: all, read: a}"
    replayed(*steps, head=printing + BUFFER, driver="oclgrind", native=True, keeper=Keeper(tmp_path / "kept"))
    (attempt,) = (tmp_path / "kept").glob("*/main-1")
    assert (attempt / "stdout.txt").read_text() == "hello"
    assert (attempt / "values/all.int.bin").read_bytes() == bytes(16)


def test_without_a_compiler_only_what_needs_c_is_skipped(replayed, monkeypatch, tmp_path):
    monkeypatch.delenv("CC", raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setitem(sys.modules, "ziglang", None)
    result = replayed("{callback: gone, of: a}", driver="oclgrind")
    assert result["verdict"] == "skipped"
    assert "pip install ziglang" in result["reason"]
    result = replayed("{repeat: 20000, steps: [{flush: queue}]}", driver="oclgrind")
    assert (result["verdict"], result["executor"]) == ("passed", "python")
    assert "at Python's rate" in result["notes"][0]


@pytest.mark.slow
def test_the_exported_program_agrees_and_runs_in_process(write_spec, replay_on, tmp_path):
    spec = write_spec(
        BUFFER
        + f"""
steps:
  - {{id: filling, repeat: 90, leak: {{at_most: 1e6}}, time: {{seconds: 20}}, steps: [{{read: a}}]}}
  - {FILLED}
  - {{callback: noted, of: filled, steps: [{{query: CL_EVENT_COMMAND_TYPE, of: filled, result: kind}}]}}
  - finish: queue
  - called: noted
  - threads: [[{{flush: queue}}], [{{id: reading, read: a, expect: {{fill: 2}}}}]]
"""
    )
    program, driver = export(spec, tmp_path / "exported"), need_driver("pocl-7.1")
    merged, replayed = program.merged(program.run(driver).result), replay_on(driver, spec)
    assert comparable_facts(merged, None) == comparable_facts(replayed, None)
    assert (merged["executor"], merged["failure"]["thread"]) == ("exported", "thread 2")
    assert [measured["quantity"] for measured in merged["measurements"]] == ["memory", "time"]
    in_process = program.run(driver, "--in-process")
    assert (in_process.status, "in thread 2" in in_process.stdout) == (1, True)


def test_a_short_slowdown_counts_only_if_it_shows_in_three_processes(replayed, tmp_path):
    tracer = tracing(tmp_path)
    step = "{repeat: 5, time: {seconds: 1e-9}, steps: [{repeat: 2000, steps: [{query: CL_DEVICE_TYPE}]}]}"
    assert replayed(step, driver=tracer)["failure"]["symptom"] == "slowdown"
    assert sum(len(calls) > 10_000 for calls in tracer.runs()) == 3


def test_a_time_that_spinning_threads_could_explain_is_no_slowdown(replayed):
    result = replayed(
        "{repeat: 5, time: {seconds: 1e-9}, steps: [{query: CL_DEVICE_TYPE}]}", driver="oclgrind"
    )
    assert result["verdict"] == "skipped"
    assert "give the step more rounds" in result["reason"]


def test_a_variant_with_the_same_calls_is_located_by_its_own_signature(replayed):
    result = replayed(
        "{user_event: gate}",
        "{marker: queue, after: gate}",
        "{threads: [[{finish: queue}], [{wait: gate}]]}",
        head="timeout: 0.3\nintended: [deadlock]\nobserved: {symptom: hang, call: clWaitForEvents}\n"
        "variants: {finishing: {observed: {call: clFinish}}}",
    )
    assert [result["verdict"], result["variants"]["finishing"]["verdict"]] == ["reproduced"] * 2
