"""What has to be known of a whole plan before its first statement is printed."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from clrepro.data.types import ElementType
from clrepro.opencl.constants import VALUES
from clrepro.opencl.functions import BUILDS, Role, function
from clrepro.plan import ops
from clrepro.plan.constants import known_value
from clrepro.plan.due_checks import due_checks

Steps = tuple[ops.Step, ...]
MAIN = 0  # the scope of the run's own steps; a thread's or a callback's is the id of its steps or operation


class Site(NamedTuple):
    """Where an operation stands."""

    op: ops.Op
    step: ops.Step
    scope: int
    block: int  # the id of the list of steps around it
    rounds: int
    is_conditional: bool


class Survey:
    def __init__(self, plan: ops.Plan) -> None:
        self.plan = plan
        self.sites = list(_sites(plan.steps, MAIN, 1))  # in the order of `ops.walk`
        self.blocks = {block.name: block for block in plan.memory}
        self.checks = [site for site in self.sites if isinstance(site.op, ops.Check)]
        self.sources: set[str] = set()  # the blocks that hold OpenCL C
        self.exposed = {name for name in self.blocks if plan.kinds.get(name, ops.VariableKind.NAMED).is_named}
        self.build_options: set[bytes] = set()
        self.poisoned: set[str] = set()  # the blocks that are filled anew before each use
        self.elements: dict[str, ElementType] = {}  # as which each block is first checked
        self.scopes: dict[str, set[int]] = defaultdict(
            set
        )  # that mention each variable, if there are several
        self.reassigned: set[str] = set()
        self._repeated: set[int] = set()
        for site in self.sites:
            self._note_memory(site.op)
        if plan.is_concurrent:
            self._note_scopes()

    def _note_memory(self, op: ops.Op) -> None:
        if isinstance(op, ops.Check):
            self.elements.setdefault(op.source.name, op.type)
        elif isinstance(op, ops.Store) and op.is_preparation and op.target.name in self.blocks:
            if op.data.size == self.blocks[op.target.name].size:
                self.poisoned.add(op.target.name)
        elif isinstance(op, ops.Call) and op.function == "clCreateProgramWithSource":
            self.sources.update(item.name for item in ops.variables_in(ops.arguments_of(op)["strings"]))
        elif isinstance(op, ops.Call) and op.function in BUILDS:
            options = ops.arguments_of(op)[function(op.function).name_of(Role.OPTIONS)]
            self.build_options.add(options.content if isinstance(options, ops.Text) else b"")
        elif (
            isinstance(op, ops.Call)
            and op.result
            and Role.HOST_MEMORY in (row := function(op.function)).by_role
        ):
            arguments = ops.arguments_of(op)
            if (known_value(arguments[row.name_of(Role.MEMORY_FLAGS)]) or 0) & VALUES["CL_MEM_USE_HOST_PTR"]:
                self.exposed.update(
                    item.name for item in ops.variables_in(arguments[row.name_of(Role.HOST_MEMORY)])
                )

    def _note_scopes(self) -> None:
        writes: Counter[str] = Counter()
        for site in self.sites:
            writes.update(dict.fromkeys(_written(site.op), site.rounds))
            if isinstance(site.op, ops.Callback):
                self.reassigned.update(site.op.own)
        self.reassigned = (self.reassigned | {name for name, count in writes.items() if count > 1}) - {
            *self.blocks
        }
        copies: dict[int, set[str]] = {}  # the variables of which each callback has its own
        lasting = self._repeated  # the threads whose variables must outlive one call of their function
        for site in self.sites:
            names = [*_read(site.op), *_written(site.op)]
            if isinstance(site.op, ops.Callback):
                names += self.captured(site.op)
                copies[id(site.op)] = {*self.captured(site.op), *site.op.own} - {*self.blocks}
            if isinstance(site.op, ops.Threads) and site.rounds > 1:
                lasting.update(map(id, site.op.bodies))
            for name in names:
                if name not in copies.get(site.scope, ()):
                    is_shared = site.scope in lasting or site.scope in copies
                    self.scopes[name] |= {site.scope, MAIN} if is_shared else {site.scope}

    def captured(self, callback: ops.Callback) -> list[str]:
        """Returns the variables whose values at its registration a callback must be handed."""
        return [name for name in callback.captured if name in self.reassigned]

    def is_shared(self, variable: str) -> bool:
        """Returns whether several C functions use a variable."""
        return len(self.scopes.get(variable, ())) > 1

    def shared_use(self, scope: int) -> object:
        """Returns what keeps two copies of a thread from sharing one function, if it differs between them."""
        checks = (site.op for site in self.checks if site.scope == scope and isinstance(site.op, ops.Check))
        if any(
            check.deferred or isinstance(check.expect, ops.FromVariant | ops.FromAnswers) for check in checks
        ):
            return scope
        return frozenset(name for name, scopes in self.scopes.items() if scope in scopes and len(scopes) > 1)

    def is_repeated(self, scope: int) -> bool:
        """Returns whether a thread is started more than once."""
        return scope in self._repeated

    def checks_after_waits(self) -> dict[int, list[ops.Check]]:
        """Returns the deferred checks that can follow the call which waits for them, by that call's id."""
        if not any(isinstance(site.op, ops.Check) and site.op.deferred for site in self.checks):
            return {}
        placed, found = set(), defaultdict(list)
        for position, due in sorted(due_checks(self.plan).items()):
            wait = self.sites[position]
            for check_position, lag in due:
                check = self.sites[check_position]
                is_in_line = check.block == wait.block and not (check.is_conditional or wait.is_conditional)
                if is_in_line and not lag and check_position < position and check_position not in placed:
                    assert isinstance(check.op, ops.Check)
                    placed.add(check_position)
                    found[id(wait.op)].append(check.op)
        return found


def _sites(steps: Steps, scope: int, rounds: int) -> Iterator[Site]:
    for step in steps:
        plain = set(map(id, step.ops))
        for op in ops.flatten(step.ops):
            yield Site(op, step, scope, id(steps), rounds, id(op) not in plain)
            if isinstance(op, ops.Loop):
                yield from _sites(op.steps, scope, rounds * op.count)
            elif isinstance(op, ops.Callback):
                yield from _sites(op.steps, id(op), rounds)
            elif isinstance(op, ops.Threads):
                for body in op.bodies:
                    yield from _sites(body, id(body), rounds)


def _written(op: ops.Op) -> list[str]:
    if isinstance(op, ops.Call):
        outputs = [name for value in op.args if isinstance(value, ops.Out) for name in value.names]
        return [*outputs, op.result] if op.result else outputs
    return [op.name] if isinstance(op, ops.Allocate | ops.Unset | ops.Callback) else []


def _read(op: ops.Op) -> list[str]:
    values: Iterable[ops.Value] = ()
    match op:
        case ops.Call():
            values = op.args
        case ops.Store():
            values = [op.target]
        case ops.CopyRows():
            values = op.packed, op.rows.start, op.rows.row_pitch, op.rows.slice_pitch
        case ops.Check(expect=ops.FromAnswers(numbers)):
            values = op.source, *numbers
        case ops.Check() | ops.CheckText():
            values = [op.source]
        case ops.CheckNumber():
            values = ops.Variable(op.name), op.expected
        case ops.When() | ops.Called():
            values = [ops.Variable(op.name)]
    return [variable.name for value in values for variable in ops.variables_in(value)]


def differing_arguments(plan: ops.Plan, other: ops.Plan) -> dict[int, dict[str, ops.Value]] | None:
    """Returns the other plan's arguments where they differ, by the id of the call and the parameter.

    It returns None unless the two plans differ in nothing but constant arguments.
    """
    pairs = [[op for _, op in ops.walk(which.steps)] for which in (plan, other)]
    is_plain = not (plan.is_concurrent or plan.is_measured or other.is_measured)
    if not is_plain or (plan.variables, plan.memory) != (other.variables, other.memory):
        return None
    if list(map(_outline, pairs[0])) != list(map(_outline, pairs[1])):
        return None
    found: dict[int, dict[str, ops.Value]] = defaultdict(dict)
    for call, twin in zip(*pairs, strict=True):
        if isinstance(call, ops.Call) and isinstance(twin, ops.Call):
            for (name, value), twin_value in zip(ops.arguments_of(call).items(), twin.args, strict=True):
                if value != twin_value:
                    if not (_is_constant(value) and _is_constant(twin_value)):
                        return None
                    found[id(call)][name] = twin_value
    return found


def _outline(op: ops.Op) -> object:
    """Returns an operation without its arguments, and with only the number of those inside it."""
    match op:
        case ops.Call():
            return replace(op, args=(), on_success=()), len(op.on_success)
        case ops.When():
            return op.name, op.is_set, len(op.ops)
        case ops.Loop():
            return op.count, sum(len(step.ops) for step in op.steps)
    return op


def _is_constant(value: ops.Value) -> bool:
    if isinstance(value, ops.Array):
        return value.ctype == "size_t" and not ops.variables_in(value)
    return isinstance(value, int | ops.Constant | ops.Text | ops.Bytes | None)
