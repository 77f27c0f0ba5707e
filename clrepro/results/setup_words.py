"""The question about a set-up condition, and the words that answer it, for both executors."""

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
