"""What is known while one document is lowered: its names, its files and the operations so far."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection
from dataclasses import dataclass, field

from clrepro import limits
from clrepro.data.types import BYTE, ElementType
from clrepro.data.values import Data, Fill
from clrepro.errors import InputError, suggestion
from clrepro.machine.likeness import Likeness
from clrepro.opencl.types import HANDLES
from clrepro.plan.findings import Finding
from clrepro.plan.ops import (
    POISON,
    Allocate,
    Call,
    Op,
    Rows,
    Store,
    Unset,
    Value,
    Variable,
    VariableKind,
    When,
)
from clrepro.spec.files import Files, inside_path
from clrepro.spec.problems import Document, LoweringError, Problem, Problems, SpecPath, describe_value
from clrepro.value_class import value_class

ADDRESS = "void*"
STEP = "step"
CALLBACK = "callback"
_NO_NUMBERS = (*HANDLES, ADDRESS, STEP, CALLBACK)
Loops = tuple[tuple[SpecPath, int], ...]  # the repeats around a step, each with its count
_MOST_SUGGESTED = 2000  # the latest names of a type, among which a misspelt one is looked for
_RESERVED = ("context", "device", "platform", "end", "exit")
_NOUNS = {"cl_mem": "buffer", "cl_command_queue": "queue", ADDRESS: "address", STEP: "step id"}


@value_class
class Image:
    extent: tuple[int, int, int]  # layers count as the dimension after the last
    channels: int
    rows_are_layers: bool = False  # in an array of 1D images
    channel_type: str = ""


@value_class
class Mapping:
    address: Variable
    element: ElementType
    count: int
    flags: str = ""


@dataclass(eq=False)
class Object:
    """What a name stands for."""

    name: str
    ctype: str
    element: ElementType = BYTE
    size: int | None = None  # in bytes
    svm: bool = False  # it is SVM or USM
    usm: str = ""  # its kind, out of `USM_ALLOCATORS`
    image: Image | None = None
    rows: Rows | None = None  # for the address of a mapped image
    made: bool = True
    on_demand: bool = False  # made at its first use, and again after its release
    references: int = 1
    rounds: int = 1  # how often the step that makes it runs
    on_device: bool = False
    is_out_of_order: bool = False
    broken: bool = False  # its definition was faulty, so nothing about its use is worth saying
    mappings: list[Mapping] = field(default_factory=list)
    loops: Loops = ()  # around a callback's registration
    is_destructor: bool = False  # a callback that is told no status

    def __post_init__(self) -> None:
        self.value = Variable(self.name)

    @property
    def is_implied_kernel(self) -> bool:
        return self.on_demand and self.ctype == "cl_kernel"

    @property
    def variable_type(self) -> str:
        return ADDRESS if self.ctype == CALLBACK else self.ctype


class Actor:
    """A thread or a callback, while its steps are lowered."""

    def __init__(self, kind: str) -> None:
        self.kind = kind
        # For each name that it has made: the object that had the name before, and its attributes then.
        self.replaced: dict[str, tuple[Object | None, dict[str, object]]] = {}
        self.made: dict[str, Object] = {}  # filled in after its last step
        self.private: set[str] = set()  # names that must go on meaning, outside it, what they meant before
        self.temporaries: set[str] = (
            set()
        )  # other than blocks of memory, which are made before the first step


def noun(ctype: str) -> str:
    return _NOUNS.get(ctype) or ctype.removeprefix("cl_").removesuffix("_id").removesuffix("_khr").replace(
        "_", " "
    )


@value_class
class Target:
    """What a plan depends on beside its own document."""

    variants: tuple[str, ...] = ()
    device_name: str | None = None  # None while no device is known: the first binary stands in
    allow_source: bool = False
    blessing: bool = False  # files of expected values need not exist yet
    compared_ids: frozenset[str] = frozenset()  # of the steps whose time another run may ask for
    likeness: Likeness | None = None  # to the device of a capture; None for other specs, or an unknown device


@value_class
class Section:
    """A top-level key that declares objects."""

    key: str
    ctype: str
    make: Callable[["Lowering", Object, Document], None]


class Lowering:
    def __init__(self, document: Document, files: Files, target: Target, problems: Problems) -> None:
        self.document, self.files, self.target, self.problems = document, files, target, problems
        self.objects: dict[str, Object] = {}
        self.declared: dict[str, tuple[Section, Document]] = {}
        self.variables: dict[str, str] = {}
        self.kinds: dict[str, VariableKind] = {}
        self.memory: list[Allocate] = []
        self.paths: dict[str, int] = {}  # the files named, with their sizes
        self.further_headers: set[str] = set()  # those of the paths that do not count for the bundle id
        self.findings: list[Finding] = []
        self.file_formats: dict[tuple[str, ElementType], str | None] = {}  # of data files that are not raw
        self.needs: set[str] = set()
        self.binaries: list[tuple[str, str]] = []
        self.from_source: list[str] = []
        self.built_stand_ins: set[str] = set()  # those of them that `built_from` has made ready to use
        self.queues: list[Object] = []
        self.programs: list[str] = []
        self.linked: set[str] | None = None  # the programs that another links, once that has been asked
        self.sources: dict[str, bytes] = {}  # each program's text, with that of its headers
        self.called_sources: dict[str, bytes] = {}  # the text of each program that a `call` made
        self.made_on_demand: list[Object] = []
        self.may_be_null: set[str] = set()  # objects whose making is allowed to fail
        self.turns: Counter[str] = Counter()
        self.known_bad_values: dict[tuple[ElementType, int], tuple[tuple[int, Data], ...]] = {}
        self.misfits: dict[int, str] = {}  # why a signature's `got` did not fit a check
        self.named_by: dict[str, set[str]] = {}  # the objects that wait for a `create` or a `build` step
        self.step: Document = {}
        self.where: SpecPath = ()
        self.ops: list[Op] = []
        self.rounds = 1  # how often the current step runs
        self.in_loop = False
        self.loops: Loops = ()
        self.actor: Actor | None = None  # None for the main thread
        self.hidden_names: dict[str, str] = {}  # each with the kind of actor that kept it to itself
        self.own_queues: list[Object] = []  # those among them that `end` finishes
        self.copied_steps = 0
        self.compared_ids = set(target.compared_ids)
        self.timed_steps: dict[str, SpecPath] = {}  # by their keys
        self.measurements = 0
        self.has_deferred_checks = False
        self.tainted = False  # the current step has a fault that others may merely follow from
        self._shared: dict[object, Variable] = {}
        self._host_bytes = 0
        self._names_by_type: defaultdict[str, list[str]] = defaultdict(list)
        self._hints: Counter[str] = Counter()
        self.add(Object("platform", "cl_platform_id"))
        self.add(Object("device", "cl_device_id"))

    def complain(self, message: str, *at: str | int, warning: bool = False) -> None:
        """Reports a problem of the current step, unless it may merely follow from an earlier one."""
        if not self.tainted:
            self.problems.add(Problem((*self.where, *at), message, warning=warning))

    def add(self, made: Object) -> Object:
        """Adds an object under its name, and returns it."""
        made.rounds = self.rounds
        return self._enter(made)

    def take_over(self, made: Object) -> None:
        """Gives later steps an object that a thread or a callback has made."""
        earlier = self.objects.get(made.name)
        if earlier and (
            earlier.on_demand or made.name in self.declared
        ):  # lists hold these by their identity
            self.note_making(made.name)
            vars(earlier).update(vars(made))
        else:
            self._enter(made)

    def note_making(self, name: str) -> None:
        """Notes that the current thread or callback is about to make the object of this name."""
        if self.actor and name not in self.actor.replaced:
            earlier = self.objects.get(name)
            self.actor.replaced[name] = earlier, dict(vars(earlier)) if earlier else {}

    def count_measurement(self) -> None:
        self.measurements += 1
        if self.measurements > limits.MEASUREMENTS:
            raise LoweringError(f"this takes the run past the limit of {limits.MEASUREMENTS} measured steps")

    def _enter(self, made: Object) -> Object:
        self.note_making(made.name)
        is_new = made.name not in self.objects
        if is_new:
            self._names_by_type[made.ctype].append(made.name)
        self.objects[made.name] = made
        if made.ctype != STEP:
            self.variables[made.name] = made.variable_type
            self.kinds[made.name] = (
                VariableKind.IMPLIED_KERNEL if made.is_implied_kernel else VariableKind.NAMED
            )
        if made.ctype == "cl_command_queue":
            self.queues.append(made)
        elif made.ctype == "cl_program" and ((is_new and not self.actor) or made.name not in self.programs):
            self.programs.append(made.name)
        return made

    def define(self, made: Object, *at: str | int) -> Object:
        """Adds a name that the spec chose."""
        name, earlier = made.name, self.objects.get(made.name)
        is_own_context = name == "context" and made.ctype == "cl_context" and earlier is None
        if name in _RESERVED and not is_own_context:
            fault = f"'{name}' is taken; choose another name"
        elif earlier and not (earlier.references <= 0 and earlier.ctype == made.ctype):
            fault = f"'{name}' already names this spec's {noun(earlier.ctype)}; choose another name"
        elif made.ctype != STEP and ("." in name or "@" in name or not name):
            fault = f"{describe_value(name)} cannot name an object: leave out '.' and '@'"
        else:
            return self.add(made)
        self.problems.add(Problem((*self.where, *at), fault, on_key=not at))
        return made if earlier else self.add(made)

    def temporary(self, hint: str, ctype: str, kind: VariableKind = VariableKind.TEMPORARY) -> Variable:
        """Adds a variable that the spec did not name. The hint has an `@`, which no chosen name may."""
        self._hints[hint] += 1
        name = hint if self._hints[hint] == 1 else f"{hint}_{self._hints[hint]}"
        self.variables[name], self.kinds[name] = ctype, kind
        if self.actor and kind is not VariableKind.MAPPING:
            self.actor.temporaries.add(name)
        return Variable(name)

    def find(self, name: str, ctypes: Collection[str], *at: str | int) -> Object:
        """Returns the named object. A wrong name is reported, and gives a stand-in."""
        found = self.objects.get(name)
        if found is None or (found.ctype not in ctypes and not found.broken):
            wanted = noun(next(iter(ctypes))) if len(ctypes) <= 2 else "object"
            latest = (key for ctype in ctypes for key in self._names_by_type[ctype][-_MOST_SUGGESTED:])
            fitting = [key for key in latest if key in self.objects]
            fault = f"'{name}' is no {wanted} but a {noun(found.ctype)}" if found else f"no {wanted} is named"
            hint = suggestion(name, fitting) or "; declare it, or make it in an earlier step"
            if name in self.hidden_names and not found:
                hint = f"; it is a {self.hidden_names[name]}'s own"
            self.problems.add(
                Problem((*self.where, *at), fault + ("" if found else f" {describe_value(name)}") + hint)
            )
            found = Object(name, next(iter(ctypes)), broken=True)
        if found.broken:
            self.tainted = True
        elif not found.made:
            self.complain(f"'{name}' is not made yet here; move the step that makes it earlier", *at)
            self.tainted = True
        return found

    def answer(self, name: str, *at: str | int) -> Variable:
        """Returns the number that a query or a call has named with `result`."""
        found = self.objects.get(name)
        if found is None or (found.ctype in _NO_NUMBERS and not found.broken):
            numbers = [key for key, held in self.objects.items() if held.ctype not in _NO_NUMBERS]
            hint = suggestion(name, numbers[-_MOST_SUGGESTED:])
            raise LoweringError(
                f"{describe_value(name)} is no number, nor an earlier query's 'result'{hint}", *at
            )
        return self.find(name, (found.ctype,), *at).value

    def size(self, given: int | str, *at: str | int) -> int | Variable:
        """Returns a size that the spec gives as a number, or as the name of an answer."""
        return self.answer(given, *at) if isinstance(given, str) else given

    def context(self) -> Variable:
        """Returns the spec's own context."""
        if "context" not in self.objects:
            raise LoweringError("this needs a context, and the spec has none yet")
        return self.find("context", ("cl_context",)).value

    def first_queue(self) -> Object:
        """Returns the queue that a step uses if it names none."""
        if not self.queues:
            raise LoweringError("this needs a queue, and the spec has none yet")
        return self.find(self.queues[0].name, ("cl_command_queue",))

    def file(self, typed: str, *at: str | int, most: int = limits.DATA_BYTES, must_exist: bool = True) -> str:
        """Adds a file to those of the spec, and returns its normalised path."""
        path = inside_path(typed)
        if path is None:
            raise LoweringError(
                f"{describe_value(typed)} is outside the spec's folder; copy the file in", *at
            )
        self.further_headers.discard(path)  # it now has a use that counts
        if path not in self.paths:
            try:
                size = self.files.size(path)
            except InputError as error:
                raise LoweringError(str(error), *at) from None
            if size is None and not must_exist:
                return path
            if size is None:
                raise LoweringError(
                    f"there is no file {describe_value(path)}{suggestion(path, self.files.beside(path))}", *at
                )
            self.paths[path] = size
        if self.paths[path] > most:
            raise LoweringError(f"'{path}' is past the limit of {limits.size_text(most)}", *at)
        return path

    def need(self, ability: str) -> None:
        """Notes an ability that the device must have, unless the step's `returns` allows for a refusal."""
        if "returns" not in self.step:
            self.needs.add(ability)

    def call(self, function: str, *args: Value, result: str | None = None) -> None:
        """Appends a call to the current step."""
        self.ops.append(Call(function, args, result))
        if result and "returns" in self.step:
            self.may_be_null.add(result)

    def on_first_use(self, wanted: Object, make: Callable[[], None]) -> None:
        """Lowers the making of an object, unless it has been made already."""
        if wanted.made:
            return
        first = len(self.ops)
        self.note_making(wanted.name)
        if wanted not in self.made_on_demand:
            self.made_on_demand.append(wanted)
        wanted.made, wanted.references, wanted.rounds = True, 1, self.rounds
        make()
        if self.in_loop:  # later rounds find it made
            self.ops[first:] = [When(wanted.name, False, tuple(self.ops[first:]))]

    def count_reference(self, held: Object, change: int) -> None:
        """Follows a retain or a release, to know when a name is free again."""
        held.references += change * max(1, self.rounds // held.rounds)
        if held.references <= 0 and held.on_demand:
            held.made = False
            self.ops.append(Unset(held.name))

    def constant_memory(self, data: Data, hint: str) -> Variable:
        """Returns host memory that is only ever read, and so can be shared."""
        if data not in self._shared:
            self._shared[data] = self.lasting_memory(data.size, data, hint)
        return self._shared[data]

    def program_memory(self, data: Data, hint: str) -> Variable:
        """Returns constant memory that holds a program's source, header, binary or IL."""
        is_new, variable = data not in self._shared, self.constant_memory(data, hint)
        if is_new:
            self.kinds[variable.name] = VariableKind.PROGRAM_TEXT
        return variable

    def scratch_memory(self, size: int, use: str) -> Variable:
        """Returns host memory that is done with when the step ends."""
        if self.actor and self.actor.kind == "callback":
            return self.fresh_memory(size, None, f"host@{use}")
        key = size, use, self.actor
        if key not in self._shared:
            self._shared[key] = self.lasting_memory(size, None, f"host@{use}")
        return self._shared[key]

    def lasting_memory(self, size: int, data: Data | None, hint: str) -> Variable:
        """Returns host memory of this step's own, the same in each round."""
        variable = self.temporary(hint, ADDRESS)
        self.allocate(variable.name, size, data)
        return variable

    def fresh_memory(self, size: int, data: Data | None, hint: str) -> Variable:
        """Returns host memory that the driver may go on using, so that each round has its own."""
        if not self.in_loop:
            return self.lasting_memory(size, data, hint)
        variable = self.temporary(hint, ADDRESS)
        self._count_host_bytes((size + 512) * self.rounds)
        self.ops.append(Allocate(variable.name, size, data))
        return variable

    def allocate(self, name: str, size: int, data: Data | None) -> None:
        """Adds a block of host memory that is made before the first step."""
        self._count_host_bytes(size)
        self.memory.append(Allocate(name, size, data))
        if self.actor:
            self.actor.temporaries.discard(name)

    def _count_host_bytes(self, size: int) -> None:
        if self._host_bytes + size > limits.HOST_BYTES:
            most = limits.size_text(limits.HOST_BYTES)
            raise LoweringError(f"this takes the run's host memory past the limit of {most}")
        self._host_bytes += size

    def poison(self, target: Variable, size: int) -> None:
        self.ops.append(Store(target, Data(BYTE, size, _POISON), is_preparation=True))


_POISON = Fill(bytes([POISON]))
