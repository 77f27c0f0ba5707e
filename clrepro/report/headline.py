"""Chooses the result that a report describes in full, and sums all results up in its first lines."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from clrepro.machine.selector import has_words
from clrepro.plan.check import Spec
from clrepro.report.blocks import Paragraph, code
from clrepro.report.history import hardware_name, history
from clrepro.report.phrases import listed, what_happened, where
from clrepro.report.spec_words import device_words
from clrepro.results.result import DeviceFacts, Result, SetupAnswer, own_results
from clrepro.results.verdict import Verdict, decisive_verdict
from clrepro.spec.problems import Document, as_list

_OPPOSITES = {"on": "off", "off": "on", "enabled": "disabled", "disabled": "enabled"}


@dataclass(frozen=True)
class Headline:
    paragraphs: list[Paragraph]
    featured: Result | None  # the result whose failure and machine the report describes


def headline(spec: Spec, all_results: list[Result]) -> Headline:
    """Returns the first lines of a report. Experiments have no part in them."""
    document, results = spec.document, sorted(own_results(all_results), key=lambda result: result.date)
    judged = [result for result in results if result.verdict != Verdict.SKIPPED]
    on_target = _representative([result for result in judged if _is_target(document, result.device)])
    elsewhere = _representative([result for result in judged if not _is_target(document, result.device)])
    frozen = next((result for result in results if result.frozen_attempt), None)
    paragraphs = [Paragraph(_frozen_sentence(frozen), Verdict.REPRODUCED)] if frozen else []

    is_reproduced_elsewhere = bool(elsewhere and elsewhere.verdict == Verdict.REPRODUCED)
    # A bug is often captured on a healthy driver, so there the capturing device has no claim to the lead.
    if is_reproduced_elsewhere and not document.get("device") and not _is_reproduced(on_target):
        on_target, elsewhere = elsewhere, None
    if on_target:
        text = _verdict_sentence(on_target)
        if elsewhere and is_reproduced_elsewhere and not _is_reproduced(on_target):
            text += f" It is reproduced on another device, {where(elsewhere)}."
        paragraphs.append(Paragraph(text, on_target.verdict))
    elif not frozen:
        text = _unjudged_sentence(document, results, len(all_results) > len(results))
        paragraphs.append(
            Paragraph(text + (_elsewhere_sentence(elsewhere) if elsewhere else ""), Verdict.SKIPPED)
        )

    if frozen and not (on_target and on_target.verdict.is_failure):
        return Headline(paragraphs, frozen)
    if on_target:
        return Headline(paragraphs, on_target)
    return Headline(paragraphs, elsewhere if is_reproduced_elsewhere else None)


def _is_reproduced(result: Result | None) -> bool:
    return result is not None and result.verdict == Verdict.REPRODUCED


def _is_target(document: Document, device: DeviceFacts | None) -> bool:
    """Returns whether the spec is about the device, under whichever version of its driver."""
    selector, captured_on = document.get("device", {}), document.get("captured_on")
    if device is None:
        return True
    if captured_on and not selector:
        return bool(device.platform == captured_on["platform"]) and (
            hardware_name(device.name) == hardware_name(captured_on["name"])
        )
    texts = {"platform": (device.platform, device.platform_vendor), "name": (device.name, device.board)}
    # A result that does not record a fact is not held to it.
    return (not device.type or selector.get("type", "any") in ("any", device.type)) and all(
        any(text is None or has_words(text, selector[key]) for text in texts[key])
        for key in texts.keys() & selector.keys()
    )


def _representative(results: list[Result]) -> Result | None:
    """Returns the latest pass, or else the best record of the failure on the driver that showed it first."""
    verdict = decisive_verdict(result.verdict for result in results)
    candidates = [result for result in results if result.verdict == verdict]
    if verdict.is_failure:
        candidates = [result for result in candidates if result.device == candidates[0].device]
    return max(
        candidates,
        key=lambda result: (
            bool(result.failure and result.failure.stack),
            -len(result.switches),
            result.date,
        ),
        default=None,
    )


def _verdict_sentence(result: Result) -> str:
    return {
        Verdict.REPRODUCED: f"Reproduced on {where(result)}.",
        Verdict.DIFFERENT: f"Not reproduced, but it fails in another way on {where(result)}.",
        Verdict.PASSED: f"Not reproduced so far: it passed on {where(result)}.",
    }[result.verdict]


def _frozen_sentence(result: Result) -> str:
    frozen = result.frozen_attempt
    assert frozen
    attempt = f"attempt {frozen.attempt}" if (frozen.attempt or 1) > 1 else "a run"
    variant = f" of variant {code(frozen.variant)}" if frozen.variant else ""
    device = f" on {where(result)}" if result.device else ""
    return f"The machine may have frozen: {attempt}{variant}{device} began and never finished."


def _unjudged_sentence(document: Document, results: list[Result], has_experiments: bool) -> str:
    """Says that the device which the spec is about has given no verdict."""
    tried = [result for result in results if result.device and _is_target(document, result.device)]
    if clean := next((result for result in tried if result.passed_without_setup), None):
        return f"Not judged so far: it passed on {where(clean)}, but without the set-up that the bug needs."
    if tried:
        return f"Not judged so far: it was skipped on {where(tried[-1])}."
    captured_on = document.get("captured_on")
    if target := device_words(document.get("device", {})) or (captured_on and captured_on["name"]):
        return f"Not replayed yet on {target}."
    if results:
        return "Not judged so far: it was skipped wherever it was tried."
    return "Not replayed yet, except in experiments." if has_experiments else "Not replayed yet."


def _elsewhere_sentence(result: Result) -> str:
    outcome = {Verdict.REPRODUCED: "is reproduced", Verdict.PASSED: "passes"}.get(result.verdict)
    return f" On another device, {where(result)}, it {outcome or 'fails in another way'}."


def conclusions(spec: Spec, results: list[Result]) -> Iterator[str]:
    """Yields what the results show together: the versions, the set-up, and any control that failed."""
    yield from history(results, spec)
    results = own_results(results)
    for condition in as_list(spec.document.get("setup", [])):
        yield from _setup_conclusion(condition, results)
    failed = (
        f"The control {code(name)} should pass, but FAILED{f' on {where(result)}' * (len(results) > 1)}"
        + (f": {what_happened(outcome.failure)}." if outcome.failure else ".")
        for result in results
        for name, outcome in result.variants.items()
        if name in spec.controls and outcome.verdict.is_failure
        if SetupAnswer.NO not in result.setup_answers.values()  # it is a control only under the set-up
    )
    yield from dict.fromkeys(failed)


def _setup_conclusion(condition: str, results: list[Result]) -> Iterator[str]:
    """Yields whether the bug depends on a condition, if somebody has run it without."""
    without = [result for result in results if result.setup_answers.get(condition) == SetupAnswer.NO]
    # A pass that lacked two conditions speaks for neither.
    passes = [
        result
        for result in without
        if result.passed_without_setup and list(result.setup_answers.values()).count(SetupAnswer.NO) == 1
    ]
    failures = [
        result
        for result in results
        if _is_reproduced(result)
        and (result.setup_confirmed or result.setup_answers.get(condition) == SetupAnswer.YES)
    ]
    absent, present = f'where "{condition}" does not hold', "where it does"
    if switch := re.fullmatch(r"(.+) is (?:switched |turned )?(on|off|enabled|disabled)\.?", condition):
        absent, present = f"with {switch[1]} {_OPPOSITES[switch[2]]}", f"with it {switch[2]}"
    if places := list(dict.fromkeys(where(result) for result in without if _is_reproduced(result))):
        yield f"Fails {absent} too, on {listed(places)}."
    elif passes and failures:
        failing_places = list(map(where, failures))
        if any(place in failing_places for place in map(where, passes)):
            yield f"Passes {absent}, fails {present}. The device and the driver are the same."
        else:
            yield (
                f"Passes {absent} on {where(passes[-1])}, fails {present} on {failing_places[0]}. "
                "The device or the driver may make the difference as well."
            )
