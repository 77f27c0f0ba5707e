"""Follows kernel arguments. Most calls of a long capture set one, so repeats are looked at only once."""

from collections.abc import Collection
from typing import Any

from clrepro.analysis.creation import describe_argument
from clrepro.analysis.lifetime import note_use
from clrepro.analysis.stream import Argument, Kernel, Memory, Place
from clrepro.capture.analysis.decoder import Decoder
from clrepro.capture.analysis.objects import (
    CapturedCall,
    setting_of,
)
from clrepro.capture.analysis.pointers import holds_pointers
from clrepro.capture.caveats import Caveats
from clrepro.capture.recording.journal import NOT_KEPT

_PASSED = ("cl_mem", "cl_sampler", "cl_command_queue", "foreign")


class Arguments:
    """Knows the arguments of each kernel of one process."""

    def __init__(self, decoder: Decoder, caveats: Caveats, calls: list[CapturedCall]) -> None:
        self._decoder, self._caveats, self._calls = decoder, caveats, calls
        self.thread = 0
        self._run: list[Argument] = []  # set since that thread's last call
        self._other_runs: dict[int, list[Argument]] = {}
        self._seen: dict[tuple[int, ...], Argument] = {}
        self.launches: dict[tuple[int, ...], dict[str, Any]] = {}  # the values of those without events

    def forget(self) -> None:
        """Forgets the repeats seen so far, because some handle has changed its meaning."""
        self._seen.clear()
        self.launches.clear()

    def switch_to(self, thread: int) -> None:
        """Makes another thread the current one. Each keeps its own arguments together for its launch."""
        if self._run:
            self._other_runs[self.thread] = self._run
        self.thread, self._run = thread, self._other_runs.pop(thread, [])

    def flush_others(self, used: Collection[object] | None = None) -> None:
        """Adds the calls for what other threads have set, if that involves one of these objects."""
        for thread, run in list(self._other_runs.items()):
            if used is None or any(
                argument.kernel in used or argument.passed_object in used for argument in run
            ):
                self._calls += (setting_of(argument, thread) for argument in self._other_runs.pop(thread))

    def take(self, words: tuple[int, ...]) -> None:
        """Binds an argument from the words of a successful clSetKernelArg or clSetKernelArgSVMPointer."""
        argument = self._seen.get(words)
        if argument is None:
            kernel = self._decoder.objects.get(words[0])
            if not isinstance(kernel, Kernel) or kernel.is_foreign:
                self._caveats.add("unknown", "clSetKernelArg")
                return
            note_use(kernel)
            argument = self._seen[words] = self._argument(kernel, words)
            if type(argument.value) is not bytes:
                self._learn_from(argument)
        if self._other_runs:
            self.flush_others([argument.kernel])
        argument.kernel.bound[argument.index] = argument
        if not argument.is_lost:
            self._run.append(argument)

    def flush(self) -> None:
        """Adds a call for each argument that has been set since the last call."""
        if self._run:
            self._calls += (setting_of(argument, self.thread) for argument in self._run)
            self._run.clear()

    def attach(self, launch: CapturedCall) -> None:
        """Gives a launch its arguments, and the calls just before it if they set them in order from 0."""
        kernel, run = launch.values["kernel"], self._run
        if self._other_runs:
            self.flush_others([kernel])
        if isinstance(kernel, Kernel):
            launch.bound = tuple(kernel.bound.values())
            launch.is_incomplete = kernel.has_exec_info
            tail = run[-run[-1].index - 1 :] if run else []
            for index, argument in enumerate(tail):
                if argument.kernel is not kernel or argument.index != index:
                    break
            else:
                launch.sets = tuple(tail)
                del run[len(run) - len(tail) :]
        if run:
            self.flush()

    def describe_failure(self, words: tuple[int, ...], call: CapturedCall) -> None:
        """Gives its argument to a call that failed to set it, or never returned."""
        if isinstance(kernel := call.values["kernel"], Kernel) and not call.omitted:
            argument = self._argument(kernel, words)
            call.sets, call.omitted = (argument,), argument.is_lost

    def _argument(self, kernel: Kernel, words: tuple[int, ...]) -> Argument:
        index, word = words[1], words[-1]
        if len(words) == 3:
            place = self._decoder.place(word)
            if isinstance(place, Place) or not word:
                return Argument(kernel, index, None, place if isinstance(place, Place) else None)
            self._caveats.add("fine")
            return Argument(kernel, index, None, None, is_lost=True)
        argument = Argument(kernel, index, words[2], None, is_lost=word == NOT_KEPT)
        if word > NOT_KEPT:
            argument.value = content = self._decoder.journal.blob(word)
            if len(content) >= 8:
                self._recognise(argument, content)
        if argument.is_lost:
            self._caveats.add("unknown", "clSetKernelArg")
        return argument

    def _recognise(self, argument: Argument, content: bytes) -> None:
        """Finds the object, or the pointers, in the bytes of an argument."""
        handle = int.from_bytes(content, "little") if len(content) == 8 else 0
        passed = self._decoder.objects.get(handle)
        if passed and passed.ctype in _PASSED:
            note_use(passed)
            argument.value, argument.is_lost = passed, passed.is_foreign
        elif handle and argument.parameter and argument.parameter.is_object:
            argument.is_lost = True
        elif holds_pointers(self._decoder, content):
            self._caveats.add("pointers")
            argument.is_lost = True

    def _learn_from(self, argument: Argument) -> None:
        """Gives an object the name and the type of the first parameter that it is passed as."""
        passed, parameter = argument.passed_object, argument.parameter
        if passed and not passed.hint:
            fallback = f"{argument.kernel.function or 'kernel'}_arg{argument.index}"
            passed.hint = parameter.name if parameter and parameter.name else fallback
        element = parameter.element if parameter else None
        if (
            isinstance(passed, Memory)
            and passed.element is None
            and element
            and passed.size % element.size == 0
        ):
            passed.element = element
        describe_argument(argument)
