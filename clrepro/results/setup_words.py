"""The question about a set-up condition, and the words that answer it, for both executors."""

from clrepro.errors import InputError
from clrepro.results.result import SetupAnswer

SETUP_QUESTION = "Is this so on this machine: {condition}? Type y for yes, n for no, or ? if you don't know:"
ANSWER_WORDS = {
    SetupAnswer.YES: ("y", "yes"),
    SetupAnswer.NO: ("n", "no"),
    SetupAnswer.UNKNOWN: (
        *("", "?", "d", "u", "idk", "unknown", "unsure", "not sure", "no idea"),
        *("don't know", "dont know", "dont-know", "i don't know", "i dont know", "i do not know"),
    ),
}


def answer_of(typed: str) -> SetupAnswer | None:
    return next((answer for answer, words in ANSWER_WORDS.items() if typed.strip().lower() in words), None)


def listed_answers(conditions: list[str], typed: str) -> dict[str, SetupAnswer]:
    """Returns the answers that --setup gives: one for all the conditions, or one for each."""
    words = typed.split(",")
    answers = [answer for word in words if word.strip() and (answer := answer_of(word))]
    if len(answers) != len(words) or len(answers) not in (1, len(conditions)):
        raise InputError(
            "--setup takes yes, no or unknown: one answer for all the conditions under `setup`, "
            f"or one for each of the {len(conditions)}, with commas between them"
        )
    return dict(zip(conditions, answers * len(conditions), strict=False))
