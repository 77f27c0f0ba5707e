"""A spec under reduction, and the ways to change one without leaving loose ends."""

import hashlib
import os
import shutil
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from io import BytesIO
from itertools import count
from pathlib import Path
from typing import IO, Any

from clrepro.plan.check import Spec, check_document
from clrepro.plan.ops import Step
from clrepro.plan.verbs.common import VERBS
from clrepro.reduce.dependencies import SpecView, add_dependencies
from clrepro.reduce.flow import END, Flow, Tag
from clrepro.scratch import scratch_folder
from clrepro.spec.collector import collector_paused
from clrepro.spec.files import Folder
from clrepro.spec.nesting import inner_lists, with_inner_lists
from clrepro.spec.problems import Document, as_list
from clrepro.spec.variants import NAMED_SECTIONS

TAG = "@"  # the key under which a step carries its number. No checked or written spec has it.


@dataclass(frozen=True)
class Workspace:
    """A copy of the input's files, as `spec.files.Files`, with a candidate's own laid over them."""

    folder: Folder
    digests: Mapping[str, str]
    own: Mapping[str, bytes] = field(default_factory=dict)

    @classmethod
    def copy_of(cls, spec: Spec, root: Path) -> "Workspace":
        digests = {}
        for path in spec.paths:
            (root / path).parent.mkdir(parents=True, exist_ok=True)
            with spec.files.open(path) as source, (root / path).open("w+b") as copy:
                shutil.copyfileobj(source, copy)
                copy.seek(0)
                digests[path] = hashlib.file_digest(copy, "sha256").hexdigest()
        return cls(Folder(root), digests)

    def with_file(self, path: str, content: bytes) -> "Workspace":
        digest = hashlib.sha256(content).hexdigest()
        return Workspace(self.folder, {**self.digests, path: digest}, {**self.own, path: content})

    def size(self, path: str) -> int | None:
        return len(self.own[path]) if path in self.own else self.folder.size(path)

    def open(self, path: str) -> IO[bytes]:
        return BytesIO(self.own[path]) if path in self.own else self.folder.open(path)

    def under(self, folder: str) -> list[str]:
        return self.folder.under(folder)

    def beside(self, path: str) -> list[str]:
        return self.folder.beside(path)

    @contextmanager
    def on_disk(self) -> Iterator[Path]:
        """Provides a folder of its own to each run, since several may go on at once."""
        with scratch_folder() as root:
            shutil.copytree(self.folder.root, root, copy_function=os.link, dirs_exist_ok=True)
            for path, content in self.own.items():
                (root / path).unlink(missing_ok=True)
                (root / path).write_bytes(content)
            yield root


@dataclass(frozen=True)
class Candidate:
    document: Document  # its steps carry their tags
    files: Workspace
    target: Tag | None = None  # where it fails

    @cached_property
    def plain(self) -> Document:
        steps = rewritten(self.document, lambda step: without_keys(step, TAG))
        return steps if steps.get("steps") else without_keys(steps, "steps")

    @cached_property
    def spec(self) -> Spec:
        """Raises SpecError if the candidate is no valid spec."""
        spec = check_document(self.plain, self.files)
        spec.remember_digests(self.files.digests)
        return spec

    @cached_property
    def steps(self) -> dict[Tag, Document]:
        """Returns the steps at any depth, in the order written."""
        return {step[TAG]: step for step in nested_steps(self.document)}

    @cached_property
    def declared(self) -> dict[str, Tag]:
        return {name: (key, name) for key in NAMED_SECTIONS for name in self.document.get(key) or ()}

    @cached_property
    def has_threads(self) -> bool:
        return any("threads" in step for step in self.steps.values())

    def tag_of(self, step: Step) -> Tag:
        if step.where[0] != "steps":
            return tuple(map(str, step.where))
        found: Any = self.document
        for key in step.where:
            found = found[key]
        return int(found[TAG])

    @cached_property
    def flow(self) -> Flow:
        flow, files, checks_stdout = Flow(), self.files, "stdout" in self.document.get("expected", {})
        declared = self.declared | {
            "context": ("context",),
            "queue": self.declared.get("queue", ("queues", "queue")),
        }
        declared = {
            name: tag for name, tag in declared.items() if name in self.declared or self._is_implied(name)
        }
        view = SpecView(
            self.tag_of,
            declared,
            files,
            files.digests.get,
            self.target,
            checks_stdout,
        )
        with collector_paused():
            for run, plan in self.spec.plans.items():
                # A variant with a list of steps of its own loses none of them.
                if run is None or not isinstance((self.document["variants"][run] or {}).get("steps"), list):
                    add_dependencies(flow, plan, view)
        flow.needs.pop(END, None)
        flow.input_fingerprints.pop(END, None)
        return flow

    def _is_implied(self, name: str) -> bool:
        return any(step.where[-1] == name for step in self.spec.plans[None].steps)

    def with_document(self, document: Document) -> "Candidate":
        return replace(self, document=document)

    def changing(self, change: Callable[[Document], Document | None]) -> "Candidate":
        """Returns the candidate with each step as `change` gives it."""
        return self.with_document(rewritten(self.document, change))

    def without(self, tags: Collection[Tag], with_values: bool = True) -> "Candidate":
        """Removes steps and objects with all that needs them, and `with_values` all that reads them."""
        flow = self.flow
        inner = (step[TAG] for tag in tags if tag in self.steps for step in nested_steps(self.steps[tag]))
        gone = flow.dependents({*tags, *inner}, with_values)
        # An object whose `create` step goes would be made at the start instead, though nothing wants it.
        wanted = flow.cone(tag for tag in self.steps if tag not in gone) if flow.creates else set()
        orphans = {made for tag in gone for made in flow.creates.get(tag, ())} - wanted - {self.target}
        gone |= flow.dependents(filter(None, orphans), with_values)

        def change(step: Document) -> Document | None:
            mentions = flow.mentions.get(step[TAG], {})
            kernels = flow.implied_kernels  # these last while any step uses them, and have short names too
            lost = {
                name
                for name, makers in mentions.items()
                if (makers <= gone if name in kernels else not makers.isdisjoint(gone))
            }
            lost |= {kernels[name] for name in lost & kernels.keys()} - mentions.keys()
            return None if step[TAG] in gone else without_references(step, lost) if lost else step

        document = rewritten(self.document, change)
        for key in NAMED_SECTIONS:
            if document.get(key):
                left = {name: value for name, value in document[key].items() if (key, name) not in gone}
                emptied = {key: False} if key == "queues" else {}
                document = document | {key: left} if left else without_keys(document, key) | emptied
        return self.with_document(fitted_variants(document, self.document))


def tagged(document: Document) -> Document:
    numbers = count(1)
    return rewritten(document, lambda step: step | {TAG: next(numbers)})


def without_keys(mapping: Document, *keys: str) -> Document:
    return {key: value for key, value in mapping.items() if key not in keys}


def nested_steps(holder: Document) -> Iterator[Document]:
    """Yields the steps inside a document or a step, at any depth."""
    for _, steps in inner_lists(holder) if "steps" in holder or "threads" in holder else ():
        for step in steps:
            yield step
            yield from nested_steps(step)


def is_group(step: Document) -> bool:
    """Returns whether the step does nothing but run those inside it."""
    return "repeat" in step or "threads" in step


def rewritten(holder: Document, change: Callable[[Document], Document | None]) -> Document:
    """Applies `change` to every step. One for which it gives None goes, as does an emptied group."""

    def changed(steps: list[Document]) -> list[Document]:
        left = (rewritten(step, change) for step in map(change, steps) if step is not None)
        return [step for step in left if not is_group(step) or any(body for _, body in inner_lists(step))]

    if "steps" not in holder and "threads" not in holder:
        return holder
    holder = dict(with_inner_lists(holder, changed))
    if isinstance(holder.get("threads"), list):
        holder["threads"] = list(filter(None, holder["threads"]))
    return without_keys(holder, "steps") if "callback" in holder and not holder["steps"] else holder


def without_references(step: Document, names: Collection[str]) -> Document | None:
    """Returns the step without those names in its lists, or None if it then has nothing to do."""

    def pruned(holder: Document) -> Document:
        remaining = {}
        for key, value in holder.items():
            left = [item for item in as_list(value) if not (isinstance(item, str) and item in names)]
            if (key in ("args", "event", "kernel") and holder is step) or len(left) == len(as_list(value)):
                remaining[key] = value
            elif left:
                remaining[key] = left
        return remaining

    changed = pruned(step)
    if isinstance(step.get("args"), dict) and (arguments := pruned(step["args"])) != step["args"]:
        if step["args"].keys() - arguments.keys() - {"event_wait_list", "sync_point_wait_list"}:
            return None
        changed["args"] = without_keys(
            arguments, "num_events_in_wait_list", "num_events", "num_sync_points_in_wait_list"
        )
    return changed if changed.keys() & {*VERBS, "repeat", "threads", "callback", "called"} else None


def fitted_variants(document: Document, earlier: Document) -> Document:
    """Takes out of the variants what they say about steps and objects that have gone."""
    if not document.get("variants"):
        return document
    ids = {step["id"] for step in nested_steps(document) if "id" in step}

    def fitted(patch: Document) -> Iterator[tuple[str, Any]]:
        for key, value in patch.items():
            if isinstance(value, dict) and key == "steps":
                value = {name: step for name, step in value.items() if name in ids}
            elif isinstance(value, dict) and key in NAMED_SECTIONS:
                value = without_keys(value, *(set(earlier.get(key) or ()) - set(document.get(key) or ())))
            if value != {} or patch[key] == {}:
                yield key, value

    variants = {name: dict(fitted(patch or {})) for name, patch in document["variants"].items()}
    return document | {"variants": variants}
