"""Finds out which of a spec's set-up conditions hold here, from --setup or by asking."""

import sys

import typer

from clrepro.cli.common import warn
from clrepro.errors import InputError
from clrepro.plan.check import Run, Spec
from clrepro.results.result import SetupAnswer
from clrepro.results.setup_words import SETUP_QUESTION, answer_of, listed_answers
from clrepro.spec.problems import as_list
from clrepro.terminal import one_line


def setup_answers(
    spec: Spec, is_confirmed: bool, typed: str | None, run: Run = None
) -> dict[str, SetupAnswer]:
    """Returns the answer for each condition. There are none without an option or a terminal."""
    conditions = as_list(spec.runs[run].get("setup", []))
    if is_confirmed and typed is not None:
        raise InputError("--confirm-setup is the same as --setup yes; use one of them")
    if is_confirmed:
        return dict.fromkeys(conditions, SetupAnswer.YES)
    if typed is not None:
        return listed_answers(conditions, typed)
    if not (sys.stdin and sys.stdin.isatty() and sys.stderr.isatty()):
        return {}
    return {condition: _ask(condition) for condition in conditions}


def _ask(condition: str) -> SetupAnswer:
    question = SETUP_QUESTION.format(condition=one_line(condition))
    while not (
        answer := answer_of(typer.prompt(question, "", show_default=False, prompt_suffix=" ", err=True))
    ):
        warn(["Please type y, n or ?."])
    return answer
