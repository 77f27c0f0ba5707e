"""Results as files: reading a stranger's, and naming one inside an archive."""

import hashlib
import json
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from clrepro import limits
from clrepro.errors import InputError
from clrepro.results.json_object import Json
from clrepro.results.result import (
    Result,
)
from clrepro.results.verdict import Verdict
from clrepro.spec.draft import refuse_newer
from clrepro.spec.schemas import first_violation

_VALUE_START = re.compile(r"\S")


def valid_result(value: Any, name: str) -> Json:
    """Returns the value if it fits the result's schema, and refuses it if not."""
    refuse_newer(value, name)
    if violation := first_violation(value, "result"):
        raise InputError(f"{name} is no clrepro result ({violation})")
    return dict(value)


def parse_result(value: Any, name: str) -> Result:
    return Result.from_json(valid_result(value, name))


def json_values(text: str, count: Callable[[], None] = lambda: None) -> Iterator[Any]:
    """Yields the JSON values that follow each other in a text, and calls `count` before each."""
    decoder, end = json.JSONDecoder(), 0
    while start := _VALUE_START.search(text, end):
        count()
        value, end = decoder.raw_decode(text, start.start())
        yield value


def read_results(path: Path) -> list[Result]:
    """Reads a file of one result, or of several as `replay --json` prints them."""
    with path.open("rb") as stream:
        content = stream.read(limits.JSON_BYTES + 1)
    if len(content) > limits.JSON_BYTES:
        raise InputError(f"{path} is past the limit of {limits.size_text(limits.JSON_BYTES)}")
    try:
        text = content.decode(json.detect_encoding(content))
        values = [parse_result(value, str(path)) for value in json_values(text)]
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is neither a result nor an archive: {error}") from None
    if not values:
        raise InputError(f"{path} is empty")
    return values


def fingerprint(result: Result) -> str:
    """Returns a short digest that is the same for every copy of one run's result."""
    identity = result.run or json.dumps(result.to_json(), sort_keys=True)
    device = json.dumps(result.device.to_json() if result.device else None, sort_keys=True)
    return hashlib.sha256(f"{identity} {device}".encode()).hexdigest()[:16]


def member_name(result: Result) -> str:
    day = re.sub("[^0-9]", "", result.date)[:14]
    kind = "experiment" if result.experiment else result.verdict
    return f"results/{day or 'undated'}-{kind}-{fingerprint(result)}.json"


def progress(result: Result) -> tuple[int, bool, bool]:
    """Returns a key by which a run's final result outranks those that it saved before each attempt."""
    attempts = (outcome.attempts for outcome in (result, *result.variants.values()))
    return (
        sum(made.total for made in attempts if made),
        not result.frozen_attempt,
        result.verdict != Verdict.SKIPPED,
    )


def distinct(results: Iterable[Result]) -> dict[str, Result]:
    """Returns one result for each fingerprint: the first of those that got furthest."""
    chosen: dict[str, Result] = {}
    for result in results:
        key = fingerprint(result)
        chosen[key] = max(chosen.get(key, result), result, key=progress)
    return chosen
