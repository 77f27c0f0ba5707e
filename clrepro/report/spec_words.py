"""Says in words what a spec needs, and which failure it reports under `observed`."""

from collections.abc import Iterator, Mapping
from typing import Any

from clrepro.opencl.constants import error_name
from clrepro.plan import ops
from clrepro.plan.returns import error_codes
from clrepro.report.blocks import code
from clrepro.report.phrases import listed, shortened
from clrepro.results.verdict import Symptom
from clrepro.spec.problems import Document, as_list
from clrepro.spec.writer import flow_text

_DEVICE_TYPES = {"gpu": "a GPU", "cpu": "a CPU", "accelerator": "an accelerator"}
_REQUIREMENTS = {
    "opencl": "OpenCL {}",
    "opencl_c": "OpenCL C {}",
    "work_group_size": "work-groups of {}",
    "local_memory": "{} bytes of local memory",
    "allocation": "allocations of {} bytes",
    "svm": "SVM ({})",
    "images": "image support",
}
_MOST_ALTERNATIVES = 5


def device_words(selector: Mapping[str, Any]) -> str:
    """Returns a phrase such as `gfx900 (Advanced Micro Devices)`, or nothing if any device will do."""
    details = [selector.get("platform"), "driver" in selector and f"driver {selector['driver']}"]
    details.append("index" in selector and f"match {selector['index']}")
    in_brackets = ", ".join(detail for detail in details if detail)
    name = selector.get("name") or _DEVICE_TYPES.get(selector.get("type", ""), "a device" * bool(in_brackets))
    return shortened(f"{name} ({in_brackets})" if in_brackets else name, 300)


def requirement_words(requires: Mapping[str, Any]) -> str:
    needs = [phrase.format(requires[key]) for key, phrase in _REQUIREMENTS.items() if requires.get(key)]
    needs += as_list(requires.get("extensions", []))
    needs += (f"{device_words(other) or 'a device'} beside it" for other in requires.get("devices", ()))
    return shortened(listed(needs), 600)


def signature_words(signature: Document, place: str, op: ops.Op | None) -> str:
    """Describes the failure that a signature matches.

    `place` is the words for its step, and `op` is the operation that fails, if only one can.
    """
    calls = _either(as_list(signature.get("call", op.function if isinstance(op, ops.Call) else [])))
    wrong = f"{calls} gives wrong values" if "call" in signature else "the values are wrong"
    if isinstance(op, ops.CheckText | ops.CheckNumber):
        wrong = "the answer is wrong"
    elif isinstance(op, ops.Called):
        wrong = "the callback is not called like that"
    errors = _either([error_name(number) for number in error_codes(signature.get("error", []))])
    signals = _either(as_list(signature.get("signal", [])))
    symptoms = as_list(signature.get("symptom", []))
    symptoms = symptoms or [Symptom.CRASH] * bool(signals) or [Symptom.ERROR] * bool(errors)
    symptoms = symptoms or [Symptom.WRONG_RESULT] * ("got" in signature)
    in_call = f" in {calls}" * bool(calls)
    words: dict[str, str] = {
        Symptom.HANG: f"{calls or 'a call'} does not return (a hang)",
        Symptom.CRASH: f"a crash{f' ({signals})' * bool(signals)}{in_call}",
        Symptom.ERROR: f"{calls or 'a call'} returns {errors or 'an error'}",
        Symptom.BUILD_FAILURE: f"the build fails{f' with {errors}' * bool(errors)}",
        Symptom.WRONG_RESULT: wrong,
        Symptom.WRONG_OUTPUT: "the kernels print the wrong text",
        Symptom.LEAK: "the process's memory keeps growing (a leak)",
        Symptom.SLOWDOWN: "it takes too long (a slowdown)",
    }
    text = ", or ".join(words[symptom] for symptom in symptoms) or f"a failure{in_call}"
    return "".join([text, place, *_signature_details(signature)])


def _signature_details(signature: Document) -> Iterator[str]:
    if "got" in signature:
        yield f", namely {code(shortened(flow_text(signature['got']), 200))}"
    if messages := as_list(signature.get("message", [])):
        yield f", with the message {_either([code(shortened(message, 200)) for message in messages])}"


def _either(alternatives: list[str]) -> str:
    return listed(alternatives[:_MOST_ALTERNATIVES], "or")
