"""Valid specs survive packing, and damaged ones are accepted or refused, but never raise another error."""

import json
import re
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st
from jsonschema import Draft7Validator

from clrepro import InputError, load
from clrepro.bundle.reader import open_bundle
from clrepro.bundle.writer import pack
from clrepro.plan.check import check_document
from clrepro.plan.listing import listing
from clrepro.spec.files import Folder
from clrepro.spec.problems import Problems
from clrepro.spec.schemas import schema
from clrepro.spec.validation import validate_value
from clrepro.spec.yaml_text import parse
from tests.drivers import BUNDLES, ROOT
from tests.strategies import damaged, damages, mutated_documents, repeatable, valid_specs

EXAMPLES = [
    *(path.read_text("utf-8") for path in sorted(BUNDLES.glob("*/spec.yaml"))),
    *(
        text
        for page in sorted((ROOT / "docs").glob("*.md"))
        for text in re.findall(r"```yaml\n(clrepro: 1\n.*?)```", page.read_text("utf-8"), re.DOTALL)
    ),
]
MUTATED = mutated_documents([parse(text).value for text in EXAMPLES])
YAML_DAMAGE = st.sampled_from([b"", b"\xff", b"\0", b"{", b": ", b"*a", b"\n"])
# The function that each of these verbs calls exactly once, whatever its object is.
FUNCTIONS = {
    "kernel": "clEnqueueNDRangeKernel",
    "wait": "clWaitForEvents",
    "user_event": "clCreateUserEvent",
    "signal": "clSetUserEventStatus",
}


def steps_at_any_depth(steps):
    for step in steps:
        if step.get("repeat") != 0:
            yield step
            threads = step.get("threads", 1)
            for body in threads if isinstance(threads, list) else [step.get("steps", ())] * threads:
                yield from steps_at_any_depth(body)


def listed_calls(plan):
    return Counter(re.findall(r"\b(cl[A-Z]\w+)\(", "\n".join(listing(plan.steps))))


@repeatable(25)
@given(valid_specs())
def test_a_valid_spec_survives_pack_and_unpack(tmp_path_factory, generated):
    scratch, document = tmp_path_factory.mktemp("valid"), generated.document
    assert Draft7Validator(schema("spec")).is_valid(document)
    with open_bundle(generated.write(scratch / "spec")) as bundle:
        pack(bundle, scratch / "x.zip", {})
        original = bundle.spec
    with open_bundle(scratch / "x.zip") as bundle:
        bundle.archive.extract(scratch / "again", bundle.archive.names)
    with open_bundle(scratch / "again") as bundle:
        unpacked = bundle.spec
        assert (unpacked.id, unpacked.plans, unpacked.document) == (original.id, original.plans, document)
    enqueues = [count for name, count in listed_calls(unpacked.plans[None]).items() if "Enqueue" in name]
    assert sum(enqueues) == sum("event" in step for step in steps_at_any_depth(document["steps"]))


@pytest.mark.slow
def test_a_mutated_spec_is_refused_with_its_place_or_lists_its_calls():
    outcomes = Counter()

    @repeatable(1000)
    @given(MUTATED)
    def check(document):
        try:
            spec = check_document(document, Folder(BUNDLES / "amd-hbcc-binary"))
        except InputError as error:
            assert ": error: " in str(error) or "upgrade" in str(error)
            outcomes["refused"] += 1
            return
        assert re.fullmatch("[0-9a-f]{64}", spec.id)
        for run, plan in spec.plans.items():
            steps, calls = list(steps_at_any_depth(spec.runs[run].get("steps", ()))), listed_calls(plan)
            for verb, function in FUNCTIONS.items():
                assert calls[function] == sum(verb in step or step.get("call") == function for step in steps)
        outcomes["accepted"] += 1

    check()
    assert min(outcomes["accepted"], outcomes["refused"]) > 30


def test_what_our_walk_of_the_schema_accepts_jsonschema_accepts():
    accepted = []

    @repeatable(300)
    @given(MUTATED)
    def check(document):
        problems = Problems()
        fitted = validate_value(document, "spec", (), problems)
        if not problems:
            Draft7Validator(schema("spec")).validate(json.loads(json.dumps(fitted)))
            accepted.append(document)

    check()
    assert len(accepted) > 30


def test_damaged_text_is_accepted_or_refused_with_its_line(tmp_path):
    outcomes = Counter()

    @repeatable(400)
    @given(st.sampled_from(EXAMPLES), damages(YAML_DAMAGE))
    def check(text, edits):
        (tmp_path / "spec.yaml").write_bytes(damaged(text.encode(), edits))
        try:
            outcomes["accepted"] += len(load(tmp_path).id) == 64
        except InputError as error:
            assert re.search(r"spec\.yaml:\d+:\d+: error: ", str(error))
            outcomes["refused"] += 1

    check()
    assert min(outcomes["accepted"], outcomes["refused"]) > 0


def test_a_damaged_archive_is_refused_or_is_still_the_same_bundle(tmp_path):
    path, refused = tmp_path / "x.zip", []
    with open_bundle(BUNDLES / "mirror-local") as bundle:
        pack(bundle, path, {})
    content = path.read_bytes()

    def with_bit_flipped(at, bit):
        return damaged(content, [(at, 1, bytes([content[at] ^ 1 << bit]))])

    offsets = st.integers(0, len(content) - 1) | st.integers(-500, -1)  # the directory comes last
    flipped = st.builds(with_bit_flipped, offsets, st.integers(0, 7))
    edited = damages(st.binary(max_size=2)).map(lambda edits: damaged(content, edits))

    @repeatable(400)
    @given(flipped | edited)
    def check(changed):
        path.write_bytes(changed)
        try:
            assert load(path).id == bundle.spec.id
        except InputError:
            refused.append(changed)

    check()
    assert len(refused) > 150
