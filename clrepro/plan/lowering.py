"""Lowers one document, object by object and step by step. Checking a spec is lowering it."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from clrepro import limits
from clrepro.opencl.functions import BUILDS
from clrepro.plan import measures, objects, programs
from clrepro.plan.findings import Finding
from clrepro.plan.ops import Call, Loop, Op, Plan, Step, When
from clrepro.plan.returns import with_returns
from clrepro.plan.state import ADDRESS, STEP, Lowering, Object, Target
from clrepro.plan.verbs import call, kernels, lifetime, maps, query, synchronisation, transfers  # noqa: F401
from clrepro.plan.verbs.common import VERBS
from clrepro.spec.files import Files
from clrepro.spec.nesting import inner_lists
from clrepro.spec.problems import Document, LoweringError, Problem, Problems, SpecPath, as_list
from clrepro.spec.validation import InvalidValue
from clrepro.value_class import value_class

DEFAULT_TIMEOUT = 30.0
_CONCURRENT_VERBS = ("threads", "callback", "called")
_VERB_NAMES = frozenset({*VERBS, "repeat", *_CONCURRENT_VERBS})


@value_class
class Lowered:
    plan: Plan
    paths: dict[str, int]  # the files that the document uses, with their sizes
    further_headers: set[str]  # those of them that do not count for the bundle id
    findings: list[Finding]  # those that only the spec's text shows
    misfits: dict[int, str]  # why a signature's `got` did not fit a check


def lower(document: Document, files: Files, target: Target, problems: Problems) -> Lowered:
    """Lowers a document to a plan, and adds its faults to `problems`.

    `problems` may already hold what the schema found. What follows from those is not said again.
    """
    return _DocumentLowering(Lowering(document, files, target, problems)).lowered()


def all_steps(steps: Any) -> Iterator[Document]:
    """Yields the steps that run, at any depth."""
    for step in steps if isinstance(steps, list) else ():
        step = step.raw if isinstance(step, InvalidValue) else step
        if isinstance(step, dict) and step.get("repeat") != 0:
            yield step
            if "steps" in step or "threads" in step:
                for _, inner in inner_lists(step):
                    yield from all_steps(inner)


class _DocumentLowering:
    def __init__(self, state: Lowering) -> None:
        self.state = state
        self.damaged = {_enclosing_unit(problem.where) for problem in state.problems if not problem.warning}
        self.waiting: list[str] = []  # declared objects that are made as soon as there is a context
        self.is_concurrent = False
        self.timeout = float(state.document.get("timeout", DEFAULT_TIMEOUT))

    def lowered(self) -> Lowered:
        """Lowers the declared objects, the steps and the closing finish."""
        state = self.state
        self._declare()
        steps = self._make_waiting()
        for position, step in enumerate(state.document.get("steps", ())):
            steps.append(self._step(step, ("steps", position), (), self.timeout))
            if self.waiting:
                steps += self._make_waiting()
        state.where, state.tainted = (), False
        if self.waiting:
            state.complain("this needs a context, and the spec makes none", *self._place(self.waiting[0]))
        steps = [step for step in (*steps, self._end()) if step.ops]
        plan = Plan(
            state.variables,
            tuple(state.memory),
            tuple(steps),
            self.timeout,
            frozenset(state.needs),
            tuple(dict.fromkeys(state.binaries)),
            tuple(dict.fromkeys(state.from_source)),
            state.kinds,
            self.is_concurrent,
            bool(state.measurements),
        )
        self._refuse_unawaited_reads(plan)
        return Lowered(plan, state.paths, state.further_headers, state.findings, state.misfits)

    def _place(self, name: str) -> SpecPath:
        return objects.place(self.state.declared[name][0], name)

    def _begin(self, where: SpecPath, step: Document) -> None:
        state = self.state
        state.where, state.step, state.ops, state.tainted = where, step, [], where in self.damaged

    def _declare(self) -> None:
        state = self.state
        steps = [
            step
            for step in all_steps(state.document.get("steps"))
            if "create" in step or "build" in step or "time" in step
        ]
        state.compared_ids |= measures.compared_ids(steps)
        state.named_by = {
            key: {str(step[key]) for step in steps if key in step} for key in ("create", "build")
        }
        for section in objects.SECTIONS:
            for name, declared in objects.declarations(state.document, section).items():
                self._begin(objects.place(section, name), {})
                is_svm = isinstance(declared, dict) and "svm" in declared
                made = Object(name, ADDRESS if is_svm else section.ctype, svm=is_svm, made=False)
                made.broken = state.tainted or isinstance(declared, InvalidValue)
                state.define(made)
                if state.objects[name] is not made:
                    continue
                state.declared[name] = section, declared
                if section.key == "programs" and not made.broken:
                    self._validate_program(made, declared)
                made.on_demand = section.key == "programs" and name in state.named_by["build"]
                if name in state.named_by["create"] and section.key != "host":
                    made.on_demand = False
                elif not made.on_demand:
                    self.waiting.append(name)

    def _validate_program(self, made: Object, declared: Document) -> None:
        try:
            programs.validate(self.state, made.name, declared)
        except LoweringError as mistake:
            self.state.complain(str(mistake), *mistake.at)
            made.broken = True

    def _make_waiting(self) -> list[Step]:
        state, steps = self.state, []
        while self.waiting:
            name, context = self.waiting[0], state.objects.get("context")
            section = state.declared[name][0]
            if section.key not in ("host", "context") and not (context and context.made):
                break
            self._begin(self._place(self.waiting.pop(0)), {})
            objects.make(state, name)
            label = "context" if name == "context" else f"{section.key.removesuffix('s')} {name}"
            timeout = self._step_timeout((name,), state.ops, self.timeout)
            steps.append(Step((name,), label, state.where, timeout, tuple(state.ops)))
        return steps

    def _step_timeout(self, names: tuple[str, ...], ops: list[Op], timeout: float) -> float:
        """Returns the timeout for a step, which for a build is at least the default.

        A timeout that was shortened to catch a hang elsewhere must not make a slow build into one.
        """
        if timeout >= DEFAULT_TIMEOUT or "observed" not in self.state.document:
            return timeout
        builds = {op.function for op in ops if type(op) is Call} & BUILDS
        is_suspected = any(
            "hang" in as_list(signature.get("symptom", "hang"))
            and not signature.keys() & {"error", "signal", "got"}
            and set(as_list(signature.get("step", list(names) or [""]))) & {*names, ""}
            and set(as_list(signature.get("call", list(builds)))) & builds
            for signature in as_list(self.state.document["observed"])
        )
        return DEFAULT_TIMEOUT if builds and not is_suspected else timeout

    def _step(self, step: Any, where: SpecPath, enclosing: tuple[str, ...], timeout: float) -> Step:
        state = self.state
        if isinstance(step, InvalidValue):
            self._define_as_broken(step.raw)
            return Step((), "", where, timeout, ())
        self._begin(where, step)
        verb = next(key for key in step if key in _VERB_NAMES)
        names, timeout = enclosing, step.get("timeout", timeout)
        if verb in ("create", "build", "callback"):
            names = (step[verb], *names)
        if "id" in step:
            names = (state.define(Object(step["id"], STEP), "id").name, *names)
        ops: list[Op] = []
        timing = leak_limit = None
        try:
            if verb == "repeat":
                ops = self._repeat(step, where, names, timeout)
                leak_limit = measures.leak_limit(state, step) if ops else None
            elif verb in _CONCURRENT_VERBS:
                ops = self._concurrent(verb, step, where, names, timeout)
            else:
                VERBS[verb](state, step)
                ops = with_returns(state.ops, step) if "returns" in step or "then" in step else state.ops
            timing = measures.timing(state, step, ops) if ops else None
        except LoweringError as mistake:
            state.complain(str(mistake), *mistake.at)
            self._define_as_broken(step)
        if "timeout" not in step:
            timeout = self._step_timeout(names, ops, timeout)
        subject = len(step[verb]) if verb == "threads" and isinstance(step[verb], list) else step[verb]
        label = f"{verb}: {', '.join(subject) if isinstance(subject, list) else subject}"
        return Step(names, label, where, timeout, tuple(ops), timing, leak_limit)

    def _inner_steps(
        self,
        step: Document,
        where: SpecPath,
        names: tuple[str, ...],
        timeout: float,
        path: SpecPath,
        inner: list[Any],
    ) -> tuple[Step, ...]:
        """Lowers a list of steps inside a step, and then makes that step the current one again."""
        was_tainted = self.state.tainted
        body = [self._step(child, (*where, *path, at), names, timeout) for at, child in enumerate(inner)]
        self._begin(where, step)
        self.state.tainted |= was_tainted
        return tuple(lowered for lowered in body if lowered.ops)

    def _concurrent(
        self, verb: str, step: Document, where: SpecPath, names: tuple[str, ...], timeout: float
    ) -> list[Op]:
        from clrepro.plan import concurrency

        self.is_concurrent = True
        if verb == "called":
            return concurrency.called(self.state, step)
        self._refuse_deep_nesting(where)
        lower_steps = partial(self._inner_steps, step, where, names, timeout)
        if verb == "callback":
            return concurrency.callback(self.state, step, lower_steps)
        return concurrency.threads(self.state, step, lower_steps, sum(1 for _ in all_steps([step])))

    def _refuse_deep_nesting(self, where: SpecPath) -> None:
        if len(where) > 2 * limits.LOOP_DEPTH:
            raise LoweringError(f"repeats are nested past the limit of {limits.LOOP_DEPTH}")

    def _define_as_broken(self, step: Any) -> None:
        """Defines the names that a faulty step meant to give, so that later steps draw no further errors."""
        for inner in all_steps([step]):
            arguments = inner["args"] if isinstance(inner.get("args"), dict) else {}
            given = (value for key, value in arguments.items() if key not in ("kernel", "source_kernel"))
            outputs = [value.get("result") if isinstance(value, dict) else value for value in given]
            named = [inner.get(key) for key in ("event", "user_event", "result", "callback")] + outputs
            for name in (item for value in named for item in (value if isinstance(value, list) else [value])):
                if isinstance(name, str) and name not in self.state.objects:
                    self.state.objects[name] = Object(name, "", broken=True)

    def _repeat(self, step: Document, where: SpecPath, names: tuple[str, ...], timeout: float) -> list[Op]:
        state, count = self.state, int(step["repeat"])
        self._refuse_deep_nesting(where)
        if count == 0:
            return []
        outer = state.rounds, state.in_loop, state.loops
        made_before = [held for held in state.made_on_demand if held.made]
        state.rounds, state.in_loop = state.rounds * count, state.in_loop or count > 1
        state.loops = (*state.loops, (where, count))
        inner = self._inner_steps(step, where, names, timeout, ("steps",), step["steps"])
        state.rounds, state.in_loop, state.loops = outer
        for lost in (held for held in made_before if not held.made and count > 1):
            state.complain(
                f"'{lost.name}' is made before this repeat and released in it, so round 2 would lack it"
            )
        return [Loop(count, inner)] if inner else []

    def _end(self) -> Step:
        state = self.state
        live = {
            queue.name: When(queue.name, True, (Call("clFinish", (queue.value,)),))
            for queue in (*state.queues, *state.own_queues)
            if queue.made and queue.references > 0 and not queue.on_device and state.document.get("end", True)
        }
        ops = [op if name in state.may_be_null else op.ops[0] for name, op in live.items()]
        return Step(("end",), "end", ("end",), self.timeout, tuple(ops))

    def _refuse_unawaited_reads(self, plan: Plan) -> None:
        state = self.state
        if state.problems.errors or not state.has_deferred_checks:
            return
        from clrepro.plan.call_findings import unawaited_reads

        for step in unawaited_reads(plan):
            message = "nothing waits for this read before it is checked; add a 'finish', or let it block"
            state.problems.add(Problem(step.where, message))


def _enclosing_unit(where: SpecPath) -> SpecPath:
    """Returns the path of the step or the object that a place lies in."""
    length = 1 if where[:1] == ("context",) else 2
    while where[:1] == ("steps",) and len(where) > length + 1:
        inner = {"steps": 2, "threads": 3}.get(str(where[length]))  # the parts of the path to an inner step
        if inner is None or len(where) < length + inner:
            break
        length += inner
    return where[:length]
