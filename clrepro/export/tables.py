"""Prints the parts of a spec that are not calls, as the tables that the support header reads."""

import json
import math
from collections.abc import Iterable, Sequence

from clrepro.export.c_text import fields, integer, real, string, strings
from clrepro.export.choices import Choice, plan_key
from clrepro.export.worker_tables import array, entry_lines, signature_entry, worker_members, worker_tables
from clrepro.machine.device import ABILITIES
from clrepro.machine.likeness import Likeness
from clrepro.machine.selector import Selector, describe
from clrepro.plan.check import Run, Spec
from clrepro.plan.due_checks import due_output
from clrepro.plan.findings import Finding, FindingKind
from clrepro.plan.ops import Plan
from clrepro.plan.unfilled import optional_handle_uses, unfilled_finding
from clrepro.plan.variant_values import reference_variants
from clrepro.results import out_of_order
from clrepro.results.checked import Checked
from clrepro.results.driver_caches import needs_cold_caches
from clrepro.results.machine_trouble import allocated_bytes, builds
from clrepro.results.refusals import Refusal, allowed_refusals
from clrepro.spec.problems import Document, as_list

_SIZES = ("work_group_size", "local_memory", "allocation")


def run_entry(spec: Spec, run: Run, function: str, choices: Sequence[Choice], plans: list[Plan]) -> list[str]:
    """Returns the lines of a run's entry in the table of runs. `function` is the one that has its steps."""
    document = spec.runs[run]
    expected = document.get("expected", {})
    variables = [f"{{{string(name)}, {string(value)}}}" for name, value in document.get("env", {}).items()]
    checked = Checked.of(spec, run)
    members = {
        **worker_members(document, run, function, spec.plans[run]),
        "is_control": int(run in spec.controls),
        "has_own_device": int(spec.has_own_device(run)),
        "attempts": int(document.get("attempts", 1)),
        "device": document.get("device") and _selector(document["device"]),
        "captured_on": "captured_on" in document and _captured_on(document["captured_on"]),
        "requires": _requires(document.get("requires", {}), spec.plans[run]).removeprefix("{0}"),
        "setup": _optional_strings(as_list(document.get("setup", []))),
        "env": array("repro_variable", variables),
        "takes_values_from": _optional_strings(
            [name for name in reference_variants(spec.plans[run]) if name != run]
        ),
        "expected_stdout": "stdout" in expected and f"REPRO_BYTES({string(expected['stdout'])})",
        "stdout_in_any_order": int(expected.get("stdout_order") == "any"),
        "checked_json": string(json.dumps(checked.to_json())),
        "checked_text": string(checked.describe()),
        "choices": array(
            "repro_choice", [_choice(spec, run, choice, plans) for choice in choices], closed=False
        ),
        "vacuity": next((string(spec.describe(run, finding)) for finding in spec.vacuity(run)), None),
        "wants_out_of_order": int(out_of_order.ABILITY in spec.plans[run].needs),
        "has_user_events": int(out_of_order.has_user_events(spec.plans[run])),
        "is_cold": int(needs_cold_caches(document, spec.plans[run])),
    }
    return entry_lines(members)


def _optional_strings(texts: Sequence[str]) -> str | None:
    return strings(texts) if texts else None


def _selector(selector: Selector) -> str:
    texts = {key: string(selector[key]) for key in ("platform", "name", "driver", "type") if key in selector}
    index = min(int(selector.get("index", 0)), 2**31)
    return fields(**texts, has_index="index" in selector, index=index)


def _abilities(names: Iterable[str]) -> str | None:
    return array("repro_ability", [f"{{{string(name)}, {string(ABILITIES[name])}}}" for name in names])


def _requires(requires: Document, plan: Plan) -> str:
    others = requires.get("devices", [])
    abilities = [f"svm_{requires['svm']}"] if "svm" in requires else []
    return fields(
        extensions=_optional_strings(as_list(requires.get("extensions", []))),
        **{key: string(requires[key]) for key in ("opencl", "opencl_c") if key in requires},
        **{key: integer(int(requires[key])) for key in _SIZES if key in requires},
        abilities=_abilities(abilities + ["images"] * bool(requires.get("images"))),
        for_objects=_abilities(sorted(plan.needs - {out_of_order.ABILITY})),
        devices=array("repro_selector", [_selector(other) for other in others], closed=False),
        device_count=len(others),
        devices_wording=string("; ".join(map(describe, others))) if others else None,
    )


def _captured_on(captured_on: Document) -> str:
    return _selector({key: value for key, value in captured_on.items() if key != "relies_on"})


def _refusal(refusal: Refusal) -> str:
    positions = ", ".join(map(str, refusal.positions))
    return fields(
        reason=string(refusal.reason),
        signature=signature_entry(refusal.signature).removeprefix("{0}"),
        positions=positions and f"(const int[]){{{positions}}}",
        position_count=len(refusal.positions),
        overrules_observed=refusal.overrules_observed,
    )


def _choice(spec: Spec, run: Run, choice: Choice, plans: list[Plan]) -> str:
    plan = choice.plan or Plan({}, (), (), 0)
    is_capture = choice.plan and choice.likeness is not None
    refusals = allowed_refusals(spec.runs[run], plan, Likeness(choice.likeness or 0)) if is_capture else ()
    return fields(
        device=choice.device is not None and string(choice.device.encode(errors="replace").lower()),
        features=choice.features is not None and strings(choice.features),
        binaries=list(map(plan_key, plans)).index(plan_key(plan)) if choice.plan else 0,
        refusal=choice.refusal and string(choice.refusal),
        source_stands_in=bool(choice.refusal and choice.plan),
        loaded=_optional_strings([text for pair in dict(plan.binaries).items() for text in pair]),
        from_source=_optional_strings(plan.from_source),
        needs=_abilities(sorted(plan.needs - {out_of_order.ABILITY})),
        likeness=int(choice.likeness or 0),
        allowed_refusals=array("repro_refusal", list(map(_refusal, refusals))),
        **(_judging_tables(spec, run, plan) if choice.plan else {}),
    )


def _judging_tables(spec: Spec, run: Run, plan: Plan) -> dict[str, str | int | None]:
    """Returns the members of a choice that say which checks are due where, and which failures are excused."""
    document = spec.runs[run]
    findings = [finding for finding in spec.findings(run, plan) if finding.symptoms]
    is_intended = FindingKind.UNFILLED in as_list(document.get("intended", []))
    uses = [] if is_intended else list(optional_handle_uses(plan))
    texts = spec.describe_all(run, [*findings, *(unfilled_finding(step, name) for _, step, name in uses)])
    described = zip(uses, texts[len(findings) :], strict=True)
    output = due_output(plan, spec.files) if "stdout" in document.get("expected", {}) else None
    return {
        "findings": array("repro_finding", list(map(_finding, findings, texts))),
        **worker_tables(plan, [(position, name, text) for (position, _, name), text in described]),
        "some_output_after": _position(output.some_after) if output else None,
        "all_output_after": _position(output.all_after) if output else None,
        "builds": builds(plan),
        "allocated_bytes": real(allocated_bytes(plan)),
    }


def _position(position: float) -> str:
    return "REPRO_NEVER" if position == math.inf else str(int(position))


def _finding(finding: Finding, text: str) -> str:
    return fields(
        symptoms=strings(sorted(finding.symptoms)),
        first=_position(finding.first),
        last=_position(finding.last),
        text=string(text),
        log_texts=_optional_strings(finding.log_texts),
    )
