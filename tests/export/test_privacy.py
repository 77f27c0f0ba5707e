"""Holds the C privacy filter to Python's answers, and checks that all of a result passes through it."""

import json
import os
import platform
import signal
import subprocess
import time
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from clrepro.machine.privacy import scrub
from tests.doubles import Fault, simulated_amd, tracing
from tests.drivers import need_driver
from tests.export.harness import PRIVACY_VECTORS, VECTORS, build_with_runtime
from tests.export.programs import export

FILTER = r"""
int main(int argc, char **argv)
{
    repro_text text = repro_read_file("/dev/stdin", SIZE_MAX);
    repro_set_privacy_rules(argv[1], argv[2], argv[3]);
    text = repro_scrubbed(text.bytes, text.size);
    return argc != 4 || fwrite(text.bytes, 1, text.size, stdout) != text.size;
}
"""
FRAGMENT_WORDS = r"""
    / \ \\ . - _ : = @ ~ ' " > ] $ , ( ) é 7 a -I C: file:// /home/ Users /mnt/c /tmp/ /var zaphod max gfx900
    kernel heart-of-gold /srv/people/zb user name HOST uuid _khr serial no. GPU- 0123abcd -0123 456789abcdef
"""
FRAGMENTS = [*FRAGMENT_WORDS.split(), " ", "\n", "\t", "\xa0", "\0", " (AMD)", "ŁUKASZ JÖRG"]
UUID = "1b2c3d4e-1111-2222-3333-444455556666"
PRIVATE = f"/home/someaccount/k.cl GPU-{UUID} serial number: 0324518007123 by alexandra"
SCRUBBED = "~/k.cl <removed> serial number: <removed> by <user>"
SECRETS = ("someaccount", "1b2c3d4e", "0324518007123", "alexandra")
ACCOUNT = {"LOGNAME": "alexandra"}


@pytest.fixture(scope="module")
def scrub_in_c(tmp_path_factory):
    program = build_with_runtime(tmp_path_factory.mktemp("filter"), FILTER)
    return lambda identity, text: subprocess.check_output([program, *identity], input=text.encode()).decode()


def leaks(text):
    return [secret for secret in SECRETS if secret in text]


def test_the_vectors(scrub_in_c):
    assert [scrub_in_c(identity, text) for identity, text, _ in PRIVACY_VECTORS] == [
        scrubbed for _, _, scrubbed in PRIVACY_VECTORS
    ]


@settings(max_examples=100, deadline=None, derandomize=True, database=None)
@given(
    st.sampled_from([group["identity"] for group in VECTORS["privacy"] if group["identity"][2]]),
    st.lists(st.sampled_from(FRAGMENTS + [text for _, text, _ in PRIVACY_VECTORS]), min_size=40).map("".join),
)
def test_both_filters_leave_the_same_of_any_text(scrub_in_c, identity, text):
    user, host, home = identity
    with (
        mock.patch.dict(os.environ, LOGNAME=user, HOME=home),
        mock.patch.object(platform, "node", lambda: host),
    ):
        assert scrub_in_c(identity, text) == scrub(text)


@pytest.mark.slow
def test_no_text_of_a_result_is_private_and_merge_still_judges_it_alike(write_spec, tmp_path):
    """Each variant puts the text in another place, or makes its verdict depend on it."""
    printing = f'kernel void k(global int *x) {{ printf("{PRIVATE}"); }}'
    broken = {"programs": {"main": {"code": f"#error {PRIVATE}"}}}
    document = {
        "programs": {"main": {"code": printing}},
        "buffers": {"x": {"type": "int", "count": 1}},
        "steps": [{"kernel": "k", "args": ["x"], "global": 1}],
        "variants": {
            "expected": {"expected": {"stdout": PRIVATE}},
            "alike-once-scrubbed": {"expected": {"stdout": SCRUBBED}},
            "broken": broken | {"observed": {"message": UUID}},
            "conditional": {"setup": [PRIVATE]},
            "answer": {"steps": [{"query": "CL_DEVICE_NAME", "expect": PRIVATE}]},
        },
    }
    spec = write_spec("".join(f"{key}: {json.dumps(value)}\n" for key, value in document.items()))
    program = export(spec, tmp_path / "out")
    ran = program.run(need_driver("pocl-7.1"), env=ACCOUNT | {"POCL_VECTORIZER_REMARKS": PRIVATE})
    assert not leaks(json.dumps(ran.result))
    assert ran.result["stdout"] == ran.result["machine"]["switches"]["POCL_VECTORIZER_REMARKS"] == SCRUBBED
    for result in (ran.result, program.merged(ran.result)):
        verdicts = [result["variants"][name]["verdict"] for name in document["variants"]]
        assert verdicts == ["passed", "reproduced", "reproduced", "skipped", "reproduced"]


def test_what_the_driver_says_of_itself_is_scrubbed_in_the_interim_result_too(write_spec, tmp_path):
    program = export(write_spec("steps: [{finish: queue}]"), tmp_path / "out")
    driver = simulated_amd(["Hawaii", "gfx900"], version=f"alexandra {UUID}")
    tracer = tracing(tmp_path, driver, faults=[Fault("clFinish", "hang")])
    env = os.environ | tracer.loader_env | ACCOUNT
    with subprocess.Popen(
        [program.folder / "a.out", "--timeout", "300"], cwd=tmp_path, env=env
    ) as supervisor:
        while supervisor.poll() is None and not tracer.runs():
            time.sleep(0.05)
        interim = (tmp_path / "repro-result.json").read_text()
        supervisor.send_signal(signal.SIGINT)
    assert "began and never finished" in interim and not leaks(interim)
    assert json.loads(interim)["device"]["driver"].startswith("<user> <removed>")


@pytest.mark.slow
def test_a_long_text_is_not_cut_inside_an_identifier(write_spec, tmp_path):
    code = f'kernel void k() {{ for (int i = 0; i < 2000; i++) printf("{UUID}   "); printf("last"); }}'
    spec = write_spec(f"""
        programs: {{main: {{code: '{code}'}}}}
        steps: [{{kernel: k, global: 1}}]
        expected: {{stdout: ""}}
        observed: {{message: last}}
    """)
    program = export(spec, tmp_path / "out")
    result = program.run(need_driver("pocl-7.1")).result
    assert "bytes]" in result["failure"]["stdout"] and not leaks(json.dumps(result))
    assert result["verdict"] == program.merged(result)["verdict"] == "reproduced"
