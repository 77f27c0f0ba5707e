"""Knows Oclgrind: what it must be given to run a spec, and what its messages mean."""

import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

from clrepro.opencl.functions import LAUNCHES, Action, Role, function
from clrepro.plan.check import Spec
from clrepro.plan.constants import constant, known_value
from clrepro.plan.lowering import lower
from clrepro.plan.ops import (
    Array,
    Call,
    Op,
    Plan,
    Status,
    Step,
    Variable,
    arguments_of,
    walk,
    with_inner_steps,
)
from clrepro.results.sanitizer import FindingKind, SanitizerFinding, SourceLine
from clrepro.spec.problems import Document, Problems

PLATFORM = "Oclgrind"
PATIENT_SECONDS = 120.0  # for one call where it is asked for values, since it interprets each work-item
_LEAST_WORK_GROUP = 4096
# It only compares with these limits and allocates nothing by them, so they can exceed any device's.
_MEMORY_LIMITS = {
    "OCLGRIND_GLOBAL_MEM_SIZE": str(2**32 - 1),
    "OCLGRIND_CONSTANT_MEM_SIZE": str(2**31),
    "OCLGRIND_LOCAL_MEM_SIZE": str(2**30),
}
LIMIT_SWITCHES = frozenset([*_MEMORY_LIMITS, "OCLGRIND_MAX_WGSIZE"])
# Its uninitialised-value check dies in the built-in functions that return a result through a pointer.
_BUILTINS = (
    "sincos(x,p)=({ __typeof__(+*(p)) _x = (x); *(p) = cos(_x); sin(_x); })",
    "modf(x,p)=({ __typeof__(+*(p)) _x = (x), _zero = 0; *(p) = trunc(_x);"
    " copysign(isinf(_x) ? _zero : _x - trunc(_x), _x); })",
    "fract(x,p)=({ __typeof__(+*(p)) _x = (x), _zero = 0; *(p) = floor(_x);"
    " isnan(_x) ? _x : isinf(_x) ? _zero : fmin(_x - floor(_x), nextafter(_zero + 1, _zero)); })",
    "frexp(x,p)=({ __typeof__(+(x)) _x = (x); __typeof__(+*(p)) _e = ilogb(_x);"
    " _e = _e == INT_MIN || _e == INT_MAX ? 0 : _e + 1; *(p) = _e; ldexp(_x, -_e); })",
)
# Optimising would hide a read of an uninitialised variable. Options are split at spaces.
UNINITIALISED_CHECK = {
    "OCLGRIND_UNINITIALIZED": "1",
    "OCLGRIND_BUILD_OPTIONS": " ".join(
        ["-cl-opt-disable", *("-D" + definition.replace(" ", "/**/") for definition in _BUILTINS)]
    ),
}
# That check takes pixels for uninitialised at random, so it gets a run in which every pixel is 1.
WITHOUT_PIXELS = {
    "OCLGRIND_BUILD_OPTIONS": UNINITIALISED_CHECK["OCLGRIND_BUILD_OPTIONS"]
    + "".join(
        f" -D{name}(...)=((__typeof__({name}(__VA_ARGS__)))(1))"
        for name in ("read_imagef", "read_imagei", "read_imageui", "read_imageh")
    )
}
UNOPTIMISED = {"OCLGRIND_BUILD_OPTIONS": "-cl-opt-disable"}
_KINDS = {
    "data race": FindingKind.RACE,
    "divergence": FindingKind.DIVERGENCE,
    "Uninitialized value written": FindingKind.UNINITIALISED_STORE,
    "ninitialized": FindingKind.UNINITIALISED_USE,
    "of size": FindingKind.OUT_OF_BOUNDS,
    "exceeds static array": FindingKind.OUT_OF_BOUNDS,
    "Invalid ": FindingKind.INVALID_ACCESS,
    "Unaligned": FindingKind.INVALID_ACCESS,
}
_MESSAGE = re.compile(r"(?m)^(\S.*)\n((?:\t.*\n)+)")
_PLACE = re.compile(r"At line (\d{1,9}) .*\n\t(.*)")
_FATAL_ERROR = re.compile(r"OCLGRIND FATAL ERROR.*\n\s*(.*)")
_MAPPING = "oclgrind mapping"  # no name in a spec has a space


def limits_for(plan: Plan) -> dict[str, str]:
    """Returns the switches that make Oclgrind's device large enough for a plan."""
    launches = (op for _, op in walk(plan.steps) if isinstance(op, Call) and op.function in LAUNCHES)
    shapes = (arguments_of(launch).get("local_work_size") for launch in launches)
    sizes = (
        math.prod(known_value(size) or 1 for size in shape.items)
        for shape in shapes
        if isinstance(shape, Array)
    )
    return _MEMORY_LIMITS | {"OCLGRIND_MAX_WGSIZE": str(min(max([_LEAST_WORK_GROUP, *sizes]), 2**20))}


def with_plain_queues(document: Document) -> Document:
    """Returns the spec with its queues made by the older call, which is the only one that Oclgrind has."""
    if not document.get("queues"):
        return document
    queues = {name: (queue or {}) | {"with_properties": False} for name, queue in document["queues"].items()}
    return document | {"queues": queues}


def fitted(spec: Spec) -> Spec:
    """Returns the spec as Oclgrind can run it for its values: with plain queues and large enough limits."""
    runs, plans = {}, {}
    for run, document in spec.runs.items():
        document = with_plain_queues(document)
        plans[run] = lower(document, spec.files, spec.target, Problems()).plan
        # The version may have been required for the queues alone. A call that Oclgrind lacks is still a skip.
        requires = {key: value for key, value in document.get("requires", {}).items() if key != "opencl"}
        runs[run] = document | {"requires": requires, "env": document.get("env", {}) | limits_for(plans[run])}
    return replace(spec, runs=runs, plans=plans)


def with_host_writes_noted(plan: Plan) -> Plan:
    """Returns a plan in which each buffer that the host writes to counts as initialised throughout.

    Oclgrind forgets what it knew of a buffer at a fill or a partial write, and overlooks memory that the
    host lends. It then reports every read. Mapping the whole buffer for writing sets that right.
    """
    wholes: dict[Variable, tuple[Variable, int]] = {}  # for each buffer, its outermost parent and that size
    lent: set[Variable] = set()

    def noting(queue: object, buffer: object) -> Iterator[Op]:
        if isinstance(queue, Variable) and isinstance(buffer, Variable) and buffer in wholes:
            (whole, size), flags = wholes[buffer], constant("CL_MAP_WRITE")
            mapping = queue, whole, 0, flags, 0, size, 0, None, None, Status()
            yield Call("clEnqueueMapBuffer", mapping, result=_MAPPING)
            yield Call("clEnqueueUnmapMemObject", (queue, whole, Variable(_MAPPING), 0, None, None))

    def rewritten(op: Op) -> Iterator[Op]:
        if not isinstance(op, Call):
            yield with_inner_steps(op, steps)
            return
        called, arguments = function(op.function), arguments_of(op)
        given = {role: arguments[parameter.name] for role, parameter in called.by_role.items()}
        if called.action is Action.CREATE and called.returns == "cl_mem" and op.result:
            made, parent = Variable(op.result), given.get(Role.PARENT)
            flags = known_value(given.get(Role.MEMORY_FLAGS)) or 0
            if isinstance(parent, Variable) and parent in wholes:
                wholes[made] = wholes[parent]
            elif (size := known_value(given.get(Role.SIZE))) and not flags & no_host_writes:
                wholes[made] = made, size
                lent.update([made] if flags & constant("CL_MEM_USE_HOST_PTR").value else [])
        elif called.action is Action.RELEASE:
            lent.discard(given.get(Role.SUBJECT))
        elif called.action is Action.LAUNCH:
            while lent:
                yield from noting(given[Role.QUEUE], lent.pop())
        yield op
        if called.action in (Action.WRITE, Action.FILL, Action.COPY, Action.UNMAP) and op.accept == (0,):
            yield from noting(given[Role.QUEUE], given.get(Role.TARGET, given.get(Role.SUBJECT)))

    def steps(originals: Iterable[Step]) -> tuple[Step, ...]:
        return tuple(
            replace(step, ops=tuple(new for op in step.ops for new in rewritten(op))) for step in originals
        )

    no_host_writes = constant("CL_MEM_HOST_NO_ACCESS").value | constant("CL_MEM_HOST_READ_ONLY").value
    return replace(plan, steps=steps(plan.steps), variables=plan.variables | {_MAPPING: "void*"})


def fatal_error(stderr: str) -> str | None:
    """Returns the message with which Oclgrind gave up on a kernel, if it did."""
    found = _FATAL_ERROR.search(stderr)
    return found[1] if found else None


def parse_findings(stderr: str) -> list[SanitizerFinding]:
    """Returns each kind of fault once for each source line, however many work-items commit it."""
    found: dict[str, SanitizerFinding] = {}
    text = _FATAL_ERROR.sub("OCLGRIND FATAL ERROR", stderr.replace("\r\n", "\n"))
    for headline, details in _MESSAGE.findall(text):
        kernel = re.search(r"\tKernel: +(.*)", details)
        if kernel is None or "FATAL ERROR" in headline:
            continue
        places = tuple(SourceLine(int(line), text.strip()[:300]) for line, text in _PLACE.findall(details))
        message = re.sub(r" address 0x\w+", "", headline)
        kind = next((kind for words, kind in _KINDS.items() if words in message), FindingKind.OTHER)
        key = f"{re.sub(r'[0-9]+', '', message)} {kernel[1]} {sorted(place.line for place in places)}"
        found.setdefault(key, SanitizerFinding(message, kernel[1], places, kind))
    return list(found.values())
