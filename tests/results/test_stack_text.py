from clrepro.results.failure import Failure
from clrepro.results.record import Thread, ThreadState
from clrepro.results.stack_text import stack_text
from clrepro.results.verdict import Symptom

POOL = [Thread(f"thread {n}", ("libc.so+0x1", "libx.so+0x2"), state=ThreadState.IDLE) for n in range(3, 60)]


def test_threads_in_one_loop_are_listed_once_and_idle_ones_are_counted():
    spinning = [
        Thread(f"thread {n}", (f"k.so+0x{n}",), ("spin\x1b",), {"k.so": "ab12"}, ThreadState.RUNNING)
        for n in (1, 2)
    ]
    failure = Failure(Symptom.HANG, threads=(*spinning, *POOL))
    assert stack_text(failure).splitlines() == [
        "thread 1, thread 2 (running):",
        "  k.so+0x1  spin\\x1b",
        "57 idle threads of libx.so",
        "build ids:",
        "  k.so  ab12",
    ]
    assert "thread 5 and 54 more (idle):\n  libc.so+0x1\n" in stack_text(failure, with_idle=True)


def test_a_stack_of_the_first_release_is_shown_as_it_is():
    assert stack_text(Failure(Symptom.CRASH, stack=("a.dll+0x1",))) == "stack:\n  a.dll+0x1"
