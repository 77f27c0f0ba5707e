"""Finds operations that touch the same bytes in no fixed order, or against the rules of mapping."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from clrepro.analysis.accesses import accesses_of, mapped_access
from clrepro.analysis.hazards import Hazard, HazardKind
from clrepro.analysis.ordering import Command, Ordering
from clrepro.analysis.ranges import Ranges
from clrepro.analysis.sharing import effect_of
from clrepro.analysis.stream import Access, Call, Mapping, Memory, Operation
from clrepro.opencl.functions import Action

# Of the unordered writers of one range, only the latest are kept. Those before them are racy already.
_MOST_WRITERS = 16


class _Touch:
    """One operation's access. Those of readers are chained, so that ranges can share them without copying."""

    __slots__ = ("access", "command", "operation", "previous")

    def __init__(
        self, operation: Operation, command: Command | None, access: Access, previous: _Touch | None = None
    ) -> None:
        self.operation, self.command, self.access, self.previous = operation, command, access, previous


class _Usage(NamedTuple):
    """The commands that may still be using a range of bytes."""

    writers: tuple[_Touch, ...] = ()
    last_reader: _Touch | None = None

    def readers(self) -> Iterator[_Touch]:
        reader = self.last_reader
        while reader:
            yield reader
            reader = reader.previous


class RaceDetector:
    """Takes each operation at the moment when it is free to run, marks those that race, and lists hazards."""

    def __init__(self, ordering: Ordering, hazards: list[Hazard], is_serial: bool) -> None:
        self._ordering, self._hazards, self._is_serial = ordering, hazards, is_serial
        self._usages: dict[Memory, Ranges[_Usage]] = {}
        self._open_maps: dict[Memory, dict[Mapping, Access]] = {}

    def note(self, operation: Operation, command: Command | None) -> None:
        """Checks an operation against those before it. Without a command, the host does it at once."""
        if command and command.call.function.action in (Action.MAP, Action.UNMAP):
            self._note_mapping(command.call)
        elif self._open_maps or not (command or self._is_serial):
            for access in accesses_of(operation):
                self._check_mappings(operation, command, access)
        if self._is_serial:
            return
        may_be_met = self._ordering.is_concurrent or not _is_settled(command)
        for access in _conflicting_accesses(operation):
            if access.root not in self._usages:
                self._usages[access.root] = Ranges(_Usage())
            ranges = self._usages[access.root]
            for start, end, usage in ranges.runs(access.start, access.end):
                remaining = self._check_usage(operation, command, access, usage)
                if may_be_met:
                    ranges.set(start, end, _with_touch(remaining, operation, command, access))
                elif command:
                    ranges.set(start, end, remaining)

    def _check_usage(
        self, operation: Operation, command: Command | None, access: Access, usage: _Usage
    ) -> _Usage:
        """Reports the conflicts with earlier commands, and returns those that later ones can still meet."""
        writers, ordering = [], self._ordering
        for writer in usage.writers:
            is_ordered = self._is_ordered(writer, operation, command)
            if not is_ordered and access.overlaps(writer.access) and not _commute(writer.command, command):
                operation.is_racy = True
                writer.operation.is_racy |= access.writes
                self._report(HazardKind.RACE, operation, writer.operation, access)
            # What races with a writer that this write follows and covers, races with this write too.
            is_superseded = is_ordered and access.writes and not access.box
            if not is_superseded and (
                ordering.is_concurrent or writer.command not in ordering.host.completed
            ):
                writers.append(writer)
        if not access.writes:
            return _Usage(tuple(writers), usage.last_reader)
        for reader in usage.readers():
            if not self._is_ordered(reader, operation, command) and access.overlaps(reader.access):
                reader.operation.is_racy = True
                self._report(HazardKind.RACE, operation, reader.operation, access)
        return _Usage(tuple(writers[-_MOST_WRITERS:]))

    def _is_ordered(self, touch: _Touch, operation: Operation, command: Command | None) -> bool:
        ordering = self._ordering
        if touch.operation is operation or (touch.command and ordering.precedes(touch.command, command)):
            return True
        return _is_settled(touch.command) and ordering.is_done(touch.operation, command)

    def _note_mapping(self, call: Call) -> None:
        mapping = call.unmapped or call.result
        for access in mapped_access(mapping, mapping.is_for_writing) if isinstance(mapping, Mapping) else ():
            assert isinstance(mapping, Mapping)
            open_maps = self._open_maps.setdefault(access.root, {})
            if call.unmapped:
                open_maps.pop(mapping, None)
            else:
                open_maps[mapping] = access
            if not open_maps:
                del self._open_maps[access.root]

    def _check_mappings(self, operation: Operation, command: Command | None, access: Access) -> None:
        root = access.root
        maps = [
            (mapping, mapped)
            for mapping, mapped in self._open_maps.get(root, {}).items()
            if mapped.overlaps(access)
        ]
        if command and not (access.is_by_address or root.is_fine_grained):
            for mapping, mapped in maps:
                if access.writes or mapped.writes:
                    operation.is_racy = True
                    self._report(HazardKind.MAPPED, operation, mapping.origin, access)
        elif maps and (access.is_by_address or (root.is_svm and not root.is_fine_grained)):
            map_commands = [self._ordering.commands[mapping.origin] for mapping, _ in maps if mapping.origin]
            if not any(self._ordering.precedes(map_command, command) for map_command in map_commands):
                operation.is_racy = True
                self._report(HazardKind.RACE, operation, map_commands[-1].call, access)
        elif not isinstance(operation, Call) and root.is_svm and not root.is_fine_grained:
            operation.is_racy = True
            self._report(HazardKind.UNMAPPED, operation, None, access)

    def _report(
        self, kind: HazardKind, operation: Operation, cause: Operation | None, access: Access
    ) -> None:
        self._hazards.append(Hazard(kind, operation, cause, access.root))


def _conflicting_accesses(operation: Operation) -> Sequence[Access]:
    """Returns the operation's accesses, with a map for writing counted as a write."""
    mapping = operation.result if isinstance(operation, Call) else None
    if isinstance(mapping, Mapping) and mapping.is_for_writing:
        return mapped_access(mapping, writes=True)
    return [access for access in accesses_of(operation) if not access.is_unlikely]


def _is_settled(command: Command | None) -> bool:
    """Returns whether all that its thread does later sees the access, as it sees a blocking write's data."""
    return command is None or (command.call.action is Action.WRITE and command.call.blocks)


def _commute(one: Command | None, other: Command | None) -> bool:
    """Returns whether two threads do the same on one in-order queue, so that their order does not matter."""
    if not (one and other and one.queue and not one.queue.is_out_of_order):
        return False
    return one.call.queue is other.call.queue and effect_of(one.call) == effect_of(other.call)


def _with_touch(usage: _Usage, operation: Operation, command: Command | None, access: Access) -> _Usage:
    if access.writes:
        return _Usage((*usage.writers, _Touch(operation, command, access)))
    previous = usage.last_reader
    follows_queue = command.queue if command and command.follows_whole_queue and not access.box else None
    if previous and previous.command and previous.command.queue is follows_queue:
        previous = previous.previous  # this reader stands for that one
    return _Usage(usage.writers, _Touch(operation, command, access, previous))
