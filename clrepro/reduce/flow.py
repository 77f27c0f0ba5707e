"""What the steps of a spec owe to each other. `dependencies` works it out from the plan."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field

# A step's number, which it keeps while others go; or a declared object's place, such as ("buffers", "a").
Tag = int | tuple[str, ...]
END: Tag = ("end",)
STDOUT: Tag = ("expected",)
Edges = dict[Tag, set[Tag]]


@dataclass
class Flow:
    needs: Edges = field(default_factory=lambda: defaultdict(set))  # without these it makes no sense
    feeds: Edges = field(default_factory=lambda: defaultdict(set))  # these wrote the values that it reads
    # Names that a step only waits for or tidies away, and so can do without; each with its makers.
    mentions: dict[Tag, dict[str, set[Tag]]] = field(default_factory=lambda: defaultdict(dict))
    creates: Edges = field(default_factory=lambda: defaultdict(set))  # declared objects that wait for it
    # Each different way in which it runs: the call, and where all that it reads came from.
    input_fingerprints: dict[Tag, set[Hashable]] = field(default_factory=lambda: defaultdict(set))
    # What would be the spec's fault and not a driver's: (kind, tag, details…). Some may be false alarms.
    hazards: set[tuple[Hashable, ...]] = field(default_factory=set)
    reads_unwritten: set[Tag] = field(default_factory=set)  # memory that nothing has surely filled
    implied_kernels: dict[str, str] = field(
        default_factory=dict
    )  # those made at first use, with their functions
    plain_counts: set[Tag] = field(default_factory=set)  # each `called` of one call for each registration
    launches: set[Tag] = field(default_factory=set)
    # The commands that may be running when the host reaches the failing step.
    running: set[Tag] = field(default_factory=set)
    awaited: set[Tag] = field(default_factory=set)  # those of them that it waits for

    def cone(self, tags: Iterable[Tag], with_values: bool = True) -> set[Tag]:
        """Returns the tags and all that they depend on."""
        return reachable(tags, self.needs, *([self.feeds] if with_values else []))

    def dependents(self, tags: Iterable[Tag], with_values: bool = True) -> set[Tag]:
        """Returns the tags and all that depends on them."""
        users: Edges = defaultdict(set)
        for edges in (self.needs, self.feeds) if with_values else (self.needs,):
            for user, used in edges.items():
                for tag in used:
                    users[tag].add(user)
        return reachable(tags, users)

    def changed_since(self, earlier: "Flow") -> set[Tag]:
        """Returns the steps that may meet other values than they did."""
        return self.dependents(
            tag
            for tag, ways in self.input_fingerprints.items()
            if not ways <= earlier.input_fingerprints.get(tag, set())
        )


def reachable(tags: Iterable[Tag], *graphs: Mapping[Tag, set[Tag]]) -> set[Tag]:
    """Returns the tags and all that the graphs lead to from them."""
    found = set(tags)
    waiting = list(found)
    while waiting:
        tag = waiting.pop()
        for graph in graphs:
            new = graph.get(tag, set()) - found
            found |= new
            waiting += new
    return found
