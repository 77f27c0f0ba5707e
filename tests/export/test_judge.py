"""Holds the Python judge and the C judge to the same vectors, and both to one JSON form of a record."""

import json
import subprocess

import pytest

from clrepro.export.c_text import fields, real, string
from clrepro.export.choices import choices
from clrepro.export.records import ExportedRecord, fits
from clrepro.export.statements import place
from clrepro.export.tables import run_entry
from clrepro.plan.check import check_document
from clrepro.plan.ops import Call, walk
from clrepro.results.failure import EXIT_STEP
from clrepro.results.judge import judge, locate
from clrepro.results.record import EXIT, Ending, Record
from clrepro.spec.files import Folder
from tests.drivers import ROOT
from tests.export.harness import VECTORS, build_with_runtime

SPEC = check_document(VECTORS["judged_spec"], Folder(ROOT))
PLAN = SPEC.plans[None]
OPERATIONS = [op.function if isinstance(op, Call) else type(op).__name__ for _, op in walk(PLAN.steps)]
PRINT_JUDGEMENT = r"""
static void print_judgement(const repro_run *run, repro_record record)
{
    repro_judgement judgement = repro_judge(run, record);
    repro_text json = {0};
    repro_add(&json, "{");
    repro_json_public(&json, "verdict", repro_verdict_names[judgement.verdict]);
    repro_json_failure(&json, &judgement, &record);
    repro_json(&json, "record", "{");
    repro_json_record(&json, &record);
    printf("%s}}\n", json.bytes);
}
"""


def record_of(vector):
    position = {"position": OPERATIONS.index(vector["at"])} if "at" in vector else {}
    return Record.from_json(vector | position)


def thread_in_c(thread):
    """Returns an initialiser for a thread with one frame."""
    module, offset = thread.stack[0].split("+")
    names = {"module": module, "function": thread.functions[0], "identity": thread.modules[module]}
    frame = fields(offset=offset, **{key: string(name) for key, name in names.items()})
    return f"{{{string(thread.name)}, REPRO_THREAD_STATE_{thread.state.name}, 1, {{{frame}}}}}"


def record_in_c(record, plan=PLAN):
    """Returns an initialiser, with the step and the call that a worker would have noted."""
    step, call = locate(plan, record.position, record.ending == Ending.MISMATCH)
    names = step.names if step else [EXIT_STEP] * (record.position == EXIT)
    texts = {"build_log": record.build_log or "", "out": record.stdout, "err": record.stderr}
    words = {"signal": record.signal, "reason": record.reason, "call": call and call.function}
    words |= {"place": place(step) if step else next(iter(names), None)}
    words |= record.answer.to_json() if record.answer else {}
    lists = {
        "names": map(string, names),
        "rounds": map(str, record.rounds),
        "got_matches": (f"[{signature}] = 1" for signature in record.got),
    }
    return "(repro_record)" + fields(
        ending=f"REPRO_ENDING_{record.ending.name}",
        position=record.position,
        code=record.code,
        exit_status=record.exit_status,
        timeout=record.timeout and real(record.timeout),
        is_output_cut=record.output_cut,
        stacks=record.threads and f"{{&(repro_thread){thread_in_c(*record.threads)}, 1}}",
        **{key: f"{{{string(text)}, {len(text.encode())}}}" for key, text in texts.items()},
        **{key: string(word) for key, word in words.items()},
        **{key: f"{{{', '.join(items) or 0}}}" for key, items in lists.items()},
    )


@pytest.fixture(scope="module")
def judged_in_c(tmp_path_factory):
    tables, calls = [], []
    for number, (record, keys, _, _) in enumerate(VECTORS["judge"]):
        spec = check_document(VECTORS["judged_spec"] | keys, Folder(ROOT))
        run_choices = choices(spec, None)
        entry = run_entry(spec, None, "NULL", run_choices, [choice.plan for choice in run_choices])
        tables.append(f"static const repro_run run{number}[] = {{{''.join(entry)}}};\n")
        calls.append(f"print_judgement(run{number}, {record_in_c(record_of(record))});\n")
    source = f"{PRINT_JUDGEMENT}{''.join(tables)}int main(void)\n{{\n{''.join(calls)}}}\n"
    printed = subprocess.check_output(build_with_runtime(tmp_path_factory.mktemp("judge"), source))
    return list(map(json.loads, printed.splitlines()))


@pytest.mark.parametrize(("record", "keys", "verdict", "symptom"), VECTORS["judge"])
def test_the_python_judge(record, keys, verdict, symptom):
    judgement = judge(VECTORS["judged_spec"] | keys, PLAN, record_of(record))
    assert (judgement.verdict, judgement.failure and judgement.failure.symptom) == (verdict, symptom)


def test_the_c_judge(judged_in_c):
    for (record, keys, verdict, symptom), answer in zip(VECTORS["judge"], judged_in_c, strict=True):
        failure = answer["failure"] or {}
        assert (answer["verdict"], failure.get("symptom")) == (verdict, symptom), (record, keys)
        if failure:
            in_python = judge(VECTORS["judged_spec"] | keys, PLAN, record_of(record)).failure.to_json()
            assert failure == {key: in_python[key] for key in failure}
            assert [failure.get(key) for key in ("step", "call")] == [in_python["step"], in_python["call"]]


def test_python_reads_back_the_records_that_c_writes(judged_in_c):
    for (record, *_), answer in zip(VECTORS["judge"], judged_in_c, strict=True):
        assert Record.from_json(answer["record"]) == record_of(record)
        assert fits(PLAN, ExportedRecord.from_json(answer["record"])) == (record["ending"] != "unjudged")
