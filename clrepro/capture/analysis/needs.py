"""Works out what a device must have, or be like, for a capture to be a fair test of its driver."""

import math
import re
from collections.abc import Iterator
from itertools import filterfalse

from clrepro.analysis.source.facts import BuiltinCall, ParameterKind
from clrepro.analysis.stream import UNKNOWN_SIZE, Argument, Call, Kernel, Memory, Program
from clrepro.capture.analysis.objects import CapturedCall
from clrepro.capture.recording.journal import Device
from clrepro.limits import MIB
from clrepro.machine.device import version_of
from clrepro.opencl.functions import BUILDS, Action, Role
from clrepro.results.verdict import Symptom
from clrepro.spec.problems import Document

# Up to these, a need is not worth stating: practically every device meets it.
_USUAL_LIMITS = {"work_group_size": 1, "local_memory": 16 * 1024, "allocation": 32 * MIB}
_USUAL_VERSION = (1, 2)
_LANGUAGE_OPTION = re.compile(r"(?<!\S)-cl-std=(\S+)")
# The options that OpenCL 1.2 defines, and those whose value is the next word.
_STANDARD_OPTION = re.compile(
    r"-[DI].*|-w|-Werror|-cl-std=.*|-create-library|-enable-link-options|-cl-(single-precision-constant"
    r"|denorms-are-zero|opt-disable|mad-enable|no-signed-zeros|unsafe-math-optimizations|finite-math-only"
    r"|fast-relaxed-math|kernel-arg-info)",
    re.DOTALL,
)
_OPTION_WORD = re.compile(r"""(?:\\.|"[^"]*"|'[^']*'|\S)+""")
_OPTION_ERRORS = ["CL_INVALID_BUILD_OPTIONS", "CL_INVALID_COMPILER_OPTIONS", "CL_INVALID_LINKER_OPTIONS"]
_CORE_EXTENSION = re.compile(r"cl_khr_(byte_addressable_store|\w+_int32_\w+_atomics)")  # since OpenCL 1.1
_LOCAL_FENCES = {BuiltinCall(name, "CLK_LOCAL_MEM_FENCE") for name in ("mem_fence", "write_mem_fence")}
_RUN_TIME_SYMPTOMS = [Symptom.WRONG_RESULT.value, Symptom.HANG.value, Symptom.CRASH.value]
_BUILD_FAILURE = {"symptom": Symptom.BUILD_FAILURE.value}


class Needs:
    """The needs of the calls that a spec makes. Only what worked on the capturing device counts."""

    def __init__(self, calls: list[CapturedCall], device: Device) -> None:
        self._device = device
        self._calls = [call for call in calls if not (call.omitted or call.code)]
        self._launches = [
            command for call in self._calls if (command := call.recorded or call).action is Action.LAUNCH
        ]
        subjects = dict.fromkeys(launch.get(Role.SUBJECT) for launch in self._launches)
        self._launched = [kernel for kernel in subjects if isinstance(kernel, Kernel)]
        self._builds: list[Call] = [call for call in self._calls if call.name in BUILDS]
        for recipe in filter(None, (call.recipe for call in self._calls)):
            self._builds += recipe.builds
        built = (build.get(Role.SUBJECT) for build in self._builds)
        self._programs = [program.facts for program in dict.fromkeys(built) if isinstance(program, Program)]
        options = (build.get(Role.OPTIONS) or b"" for build in self._builds)
        self._options = [text.decode(errors="replace") for text in dict.fromkeys(options)]

    def requirements(self) -> Document:
        """Returns the keys of `requires`: the needs that a device can be asked about beforehand."""
        extensions = {name for facts in self._programs for name in facts.features.extensions}
        extensions |= {name for kernel in self._launched for name in kernel.facts.shaping_extensions}
        requires: Document = {"extensions": sorted(extensions & self._device.extensions)}
        versions = [called.since for called in {call.function for call in self._calls} if called.since]
        versions += [(3, 0)] if (3, 0) in map(version_of, self._languages()) else []
        if _USUAL_VERSION < max(versions, default=(0, 0)) <= version_of(self._device.version):
            requires["opencl"] = "{}.{}".format(*max(versions))
        if "CL2.0" in self._languages() and version_of(self._device.c_version) >= (2, 0):
            requires["opencl_c"] = "2.0"
        requires |= {key: size for key, size in self._sizes().items() if size > _USUAL_LIMITS[key]}
        return {key: value for key, value in requires.items() if value}

    def _languages(self) -> set[str]:
        return {name.upper() for options in self._options for name in _LANGUAGE_OPTION.findall(options)}

    def _sizes(self) -> dict[str, int]:
        """Returns the largest work-group, the most local memory in arguments, and the largest buffer."""
        groups = {tuple(launch.values.get("local_work_size") or ()) for launch in self._launches}
        local_sizes = (
            sum(
                argument.size or 0 for argument in bound if argument.value is None and _may_be_local(argument)
            )
            for bound in {launch.bound for launch in self._launches}
        )
        buffers = (call.result for call in self._calls if isinstance(call.result, Memory))
        return {
            "work_group_size": max(map(math.prod, groups), default=0),
            "local_memory": max(local_sizes, default=0),
            "allocation": max(
                (made.size for made in buffers if not made.extent and made.size != UNKNOWN_SIZE), default=0
            ),
        }

    def reliances(self) -> list[Document]:
        """Returns the entries of `relies_on`: the needs that show only when a run elsewhere fails."""
        found = [*self._option_reliances(), *self._source_reliances(), *self._kernel_reliances()]
        return list({repr(reliance): reliance for reliance in found}.values())

    def _option_reliances(self) -> Iterator[Document]:
        unusual = [
            word
            for options in self._options
            for word in _OPTION_WORD.findall(options)
            if word.startswith("-") and not _STANDARD_OPTION.fullmatch(word)
        ]
        if unusual := list(dict.fromkeys(unusual)):
            feature = f"the build option {' or '.join(unusual)}"
            yield {"feature": feature, "of": "device", "error": _OPTION_ERRORS}
            # Short options such as -g occur in any log, so they count only between quotes.
            names = [word.partition("=")[0] if len(word) > 5 else f"'{word}'" for word in unusual]
            yield {"feature": feature, "of": "device", **_BUILD_FAILURE, "message": names}
        is_checked = {"CL1.0", "CL1.1", "CL1.2", "CL3.0"}
        is_checked |= {"CL2.0"} if version_of(self._device.c_version) >= (2, 0) else set()
        for language in sorted(self._languages() - is_checked):
            yield {"feature": f"the language of -cl-std={language}", **_BUILD_FAILURE}

    def _source_reliances(self) -> Iterator[Document]:
        for facts in self._programs:
            if facts.features.has_assembly:  # some compilers get to it only at a launch, and abort there
                yield {"feature": f"the inline assembly of {self._device.platform}"}
            for name in sorted(filterfalse(_CORE_EXTENSION.fullmatch, facts.features.optional_names)):
                yield {"feature": name, "of": "device", **_BUILD_FAILURE, "message": _complaints_about(name)}
            for text in facts.error_texts:
                feature = f"what the source asks for with '#error {text}'"
                yield {"feature": feature, "of": "device", **_BUILD_FAILURE, "message": text}
        made = (call.result for call in self._calls if isinstance(call.result, Kernel))
        if any(kernel.facts.is_conditional for kernel in made):
            feature = "a kernel that the source defines only for some drivers"
            yield {"feature": feature, "of": "device", "error": "CL_INVALID_KERNEL_NAME"}

    def _kernel_reliances(self) -> Iterator[Document]:
        for kernel in self._launched:
            functions = {call.function for call in kernel.facts.builtin_calls}
            if any("sub_group" in name for name in functions):
                feature = f"sub-groups of the size that they have on {self._device.name}"
                yield {"feature": feature, "of": "device", "symptom": Symptom.WRONG_RESULT.value}
            if self._device.type == "gpu" and _assumes_lockstep(kernel, functions):
                feature = f"work-items that run in lockstep, as in the warps of {self._device.name}"
                yield {"feature": feature, "symptom": _RUN_TIME_SYMPTOMS}


def _complaints_about(name: str) -> list[str]:
    """Returns how a log spells a name that it complains of, unlike one in a source line that it repeats."""
    quoted = [f"{name}'", f'{name}"']
    unlinked = [f"_Z{len(name)}{name}", f"_cl_{name}", f"symbol {name}"]
    return quoted if name.startswith("cl_") else quoted + unlinked


def _may_be_local(argument: Argument) -> bool:
    return argument.parameter is None or argument.parameter.kind is ParameterKind.LOCAL_POINTER


def _assumes_lockstep(kernel: Kernel, functions: set[str]) -> bool:
    """Returns whether work-items seem to share local memory with a fence or `volatile` for a barrier."""
    is_volatile = bool(kernel.program and kernel.program.facts.features.has_volatile_local)
    has_atomics = any(name.startswith("atom") for name in functions)
    return bool(kernel.facts.builtin_calls & _LOCAL_FENCES) or (is_volatile and not has_atomics)
