"""Where the data of a short file lives: in the whole file, or in one run."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from clrepro.data.types import BYTE, ElementType
from clrepro.data.values import Data, Tolerance
from clrepro.export.c_text import Identifiers, string
from clrepro.export.short.arrays import Array, ArrayWriter, pointer, zeroed
from clrepro.export.short.comparisons import Comparison
from clrepro.export.short.devices import skip
from clrepro.export.short.survey import MAIN, Site, Survey
from clrepro.plan import ops
from clrepro.plan.check import Run, Spec
from clrepro.plan.due_checks import due_output
from clrepro.plan.variant_values import reference_variants
from clrepro.spec.problems import as_list


@dataclass
class FileLayout:
    """What the runs of one file share."""

    spec: Spec
    runs: list[Run]  # the main run, after the variants that it is compared with
    forks: bool  # those variants have processes of their own
    identifiers: Identifiers
    arrays: ArrayWriter
    sources: dict[Data, Array] = field(default_factory=dict)
    comparisons: dict[Comparison, str] = field(default_factory=dict)
    saved: dict[tuple[Run, str], Array] = field(default_factory=dict)  # what a variant leaves, by its key
    saved_rounds: dict[tuple[Run, str], int] = field(default_factory=dict)
    _hints: Counter[str] = field(default_factory=Counter)

    def identifier(self, hint: str) -> str:
        """Returns a new identifier."""
        self._hints[hint] += 1
        return self.identifiers.of(hint + f" {self._hints[hint]}" * (self._hints[hint] > 1), "array")

    def comparison(self, element: ElementType, tolerance: Tolerance | None) -> str:
        """Returns the name of the function that compares such values."""
        kind = Comparison.of(element, tolerance)
        if kind not in self.comparisons:
            self.comparisons[kind] = self.identifiers.of(kind.name, "function")
        return self.comparisons[kind]

    def save(self, run: Run, key: str, ctype: str, count: int, item_size: int) -> str:
        """Returns the array in which a variant leaves values for a later run."""
        if (run, key) not in self.saved:
            name = self.identifier(f"saved {key.partition('@')[0].partition('#')[0]}")
            shared = pointer(name, ctype, f"shared_memory({count * item_size})", [])
            self.saved[run, key] = shared if self.forks else zeroed(name, ctype, count, item_size)
        return self.saved[run, key].name

    @cached_property
    def wanted(self) -> set[tuple[Run, str]]:
        """The variants and keys of the checks whose values another run expects."""
        plans = ((run, reference_variants(self.spec.plans[run])) for run in self.runs)
        return {
            (name, key) for run, found in plans for name, keys in found.items() if name != run for key in keys
        }


@dataclass
class RunLayout:
    """The arrays and shared variables of one run, and what it leaves for its end."""

    file: FileLayout
    run: Run
    survey: Survey
    prefix: str  # of its variables at file scope, which keeps them from libc's names and other runs'
    reference: str | None = None  # the variant that this function also runs, with `is_reference`
    reference_arguments: Mapping[int, Mapping[str, ops.Value]] = field(default_factory=dict)
    arrays: list[Array] = field(default_factory=list)
    counters: list[str] = field(default_factory=list)
    shared_blocks: dict[str, None] = field(default_factory=dict)
    shared_variables: dict[str, str] = field(default_factory=dict)  # their types, by identifier
    final_checks: list[str] = field(default_factory=list)
    callback_function: str = "NULL"  # the one that the next call registers
    _blocks: dict[str, Array] = field(default_factory=dict)
    _constants: dict[Data, Array] = field(default_factory=dict)

    @property
    def plan(self) -> ops.Plan:
        return self.survey.plan

    @cached_property
    def checks_after_waits(self) -> dict[int, list[ops.Check]]:
        return self.survey.checks_after_waits()

    @cached_property
    def placed_checks(self) -> set[int]:
        return {id(check) for checks in self.checks_after_waits.values() for check in checks}

    @cached_property
    def prints_logs(self) -> bool:
        """Whether a failed build prints its log: not where the reported bug is known to come after that."""
        signatures = as_list(self.file.spec.runs[self.run].get("observed", {}))
        return any("build-failure" in as_list(item.get("symptom", "build-failure")) for item in signatures)

    @cached_property
    def _sites(self) -> dict[int, tuple[int, Site]]:
        return {id(site.op): (position, site) for position, site in enumerate(self.survey.sites)}

    def site_of(self, op: ops.Op) -> Site:
        return self._sites[id(op)][1]

    def subject(self, check: ops.Check) -> str:
        """Returns what a message calls the values of a check: its step, and what that reads."""
        step = self.site_of(check).step
        return f"{step.label} (step {step.number})" if step.number else step.label

    def identifier(self, hint: str) -> str:
        return self.file.identifier(self.prefix * self.plan.is_concurrent + hint)

    def add(self, array: Array) -> str:
        """Has an array made at the start of the run, and returns its name."""
        self.arrays.append(array)
        return array.name

    def counter(self, hint: str) -> str:
        """Returns a new variable that starts at zero."""
        self.counters.append(self.identifier(hint))
        return self.counters[-1]

    def shared_variable(self, variable: str) -> str:
        identifier = self.file.identifiers.of(self.prefix + variable, "shared")
        self.shared_variables[identifier] = self.plan.variables[variable]
        return identifier

    def constant(self, data: Data, hint: str) -> str:
        """Returns the address of data that nothing changes."""
        listed = self.file.arrays.listed(data)
        if listed and len(listed[1]) <= 16:
            ctype, text = listed[0], f"({listed[0]}[]){{{', '.join(listed[1])}}}"
        else:
            if data not in self._constants:
                self._constants[data] = self.file.arrays.array(self.identifier(hint), data)
                self.add(self._constants[data])
            ctype, text = self._constants[data].ctype, self._constants[data].name
        return "(void *)" * (ctype != f"cl_{data.type.scalar}") + text

    def block(self, name: str) -> Array:
        """Returns the array for a block of the plan's memory."""
        if name not in self._blocks:
            self._blocks[name] = self._source(name) or self._memory(self.survey.blocks[name])
        return self._blocks[name]

    def is_source(self, name: str) -> bool:
        """Returns whether the block is a string at file scope."""
        data = self.survey.blocks[name].data
        return (
            name in self.survey.sources
            and data is not None
            and self.block(name) is self.file.sources.get(data)
        )

    def _source(self, name: str) -> Array | None:
        data, sources = self.survey.blocks[name].data, self.file.sources
        if data is None or name not in self.survey.sources or name in self.survey.exposed:
            return None
        if data not in sources and (source := self.file.arrays.source(self.file.identifier("source"), data)):
            sources[data] = source
        return sources.get(data)

    def source_sizes(self, call: ops.Call) -> dict[str, ops.Constant]:
        """Returns the lengths of the sources that a call takes, as they are after any edit."""
        if call.function != "clCreateProgramWithSource":
            return {}
        names = (item.name for value in call.args for item in ops.variables_in(value))
        return {
            name: ops.Constant(self.survey.blocks[name].size, f"sizeof {self.block(name).name} - 1")
            for name in names
            if name in self.survey.blocks and self.is_source(name)
        }

    def _memory(self, block: ops.Allocate) -> Array:
        survey, is_shared = self.survey, self.survey.is_shared(block.name)
        hint = "got" if block.name in survey.poisoned else block.name
        name = self.file.identifier(self.prefix * is_shared + hint)
        is_changed = block.data is None or block.name in survey.elements
        is_in_threads = is_changed and MAIN not in survey.scopes.get(block.name, {MAIN}) and not is_shared
        is_allocated = block.name in survey.exposed or is_in_threads
        if block.data is not None:
            return self.file.arrays.array(
                name, block.data, is_allocated or (is_changed and bool(self.reference))
            )
        element = survey.elements.get(block.name, BYTE)
        count = -(-block.size // element.scalar_size)
        array = zeroed(name, f"cl_{element.scalar}", count, element.scalar_size, is_allocated)
        poison = [] if block.name in survey.poisoned else [f"memset({name}, {ops.POISON:#x}, {block.size});"]
        return replace(array, statements=poison)

    def compares(self, check: ops.Check) -> bool:
        return check.expect not in (None, ops.FromVariant(self.run or ""))

    def has_work(self, check: ops.Check) -> bool:
        return self.compares(check) or (self.reference or self.run, check.key) in self.file.wanted

    def saving(self, check: ops.Check, actual: str) -> list[str]:
        """Returns the statement that leaves a check's values for a later run, if one wants them."""
        variant = self.reference or self.run
        if (variant, check.key) not in self.file.wanted:
            return []
        self.file.saved_rounds[variant, check.key] = self.site_of(check).rounds
        return [f"memcpy({self.saved_values(check, variant)}, {actual}, {check.count * check.type.size});"]

    def saved_values(self, check: ops.Check, variant: Run) -> str | None:
        """Returns the address of this round's values of a variant, or None if it has other rounds."""
        rounds, element = self.site_of(check).rounds, check.type
        if self.file.saved_rounds.get((variant, check.key)) != rounds:
            return None
        count = check.count * element.stored_lanes
        name = self.file.save(variant, check.key, f"cl_{element.scalar}", count * rounds, element.scalar_size)
        return name if rounds == 1 else f"{name} + {count} * {self.counter('turn')}++"

    def output_check(self) -> list[str]:
        """Returns the statements that compare what the kernels have printed."""
        expected = self.file.spec.runs[self.run].get("expected", {})
        if self.run is not None or "stdout" not in expected:
            return []
        text = expected["stdout"].replace("\r\n", "\n").replace("\r", "\n")
        actual = "printed_text(printed)"
        if expected.get("stdout_order") == "any":
            lines = sorted(
                text.removesuffix("\n").split("\n") if text else [],
                key=lambda line: line.encode(errors="replace"),
            )
            text, actual = "".join(f"{line}\n" for line in lines), f"sort_lines({actual})"
        wanted, got = self.identifier("expected text"), self.identifier("got text")
        return [
            f"const char *{wanted} = {string(text)}, *{got} = {actual};",
            f'if (strcmp({got}, {wanted})) FAIL("expected this text:\\n%s\\ngot:\\n%s\\n", {wanted}, {got});',
        ]

    def stop(self, call: ops.Call) -> list[str]:
        """Returns what ends the run when a call gives an error that the spec allows."""
        if self.run is not None:
            return [skip(f"{call.function} ended the variant {self.run}, which gave nothing to compare with")]
        lines = [f"if (is_reference) {skip('the reference ended early')}"] * bool(self.reference)
        lines += ['fputs("not checked: reads that did not block\\n", stderr);'] * bool(self.final_checks)
        if output_check := self.output_check():
            is_due = self._sites[id(call)][0] > due_output(self.plan, self.file.spec.files).all_after
            lines += output_check if is_due else ['fputs("not checked: the printed text\\n", stderr);']
        message = f"{call.function} gave an error that is allowed; what follows was neither run nor checked\n"
        return [*lines, f"fputs({string(message)}, stderr);", "exit(0);"]
