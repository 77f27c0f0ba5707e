"""The one table of what each OpenCL function takes and does. `functions.txt` holds its rows."""

from enum import StrEnum, auto
from functools import cache
from pathlib import Path

from clrepro.value_class import value_class


class Action(StrEnum):
    """What a function does."""

    LIST = auto()  # gives platforms or devices that exist already
    CREATE = auto()
    RETAIN = auto()
    RELEASE = auto()
    QUERY = auto()
    BUILD = auto()
    CONFIGURE = auto()  # changes its subject in some other way
    SET_ARGUMENT = auto()
    SET_EXEC_INFO = auto()  # lets a kernel reach memory that is none of its arguments
    SET_CALLBACK = auto()
    LOOK_UP = auto()  # gives the address of an extension function
    UNLOAD = auto()
    FLUSH = auto()
    FINISH = auto()
    WAIT = auto()
    SIGNAL = auto()  # sets a user event's status
    RECORD = auto()  # adds a command to a command buffer
    FINALIZE = auto()  # ends a command buffer's recording
    # The rest enqueue a command.
    READ = auto()
    WRITE = auto()
    COPY = auto()
    FILL = auto()
    MAP = auto()
    UNMAP = auto()
    MIGRATE = auto()
    FREE = auto()
    LAUNCH = auto()
    RUN_NATIVE = auto()
    RUN_RECORDED = auto()  # runs the commands of a command buffer
    MARKER = auto()  # with no wait list, it waits for all earlier commands of its queue
    BARRIER = auto()  # a marker that all later commands of its queue wait for
    SHARE = auto()  # hands memory to or from another API
    OTHER_COMMAND = auto()


class Role(StrEnum):
    """What a parameter is for."""

    SUBJECT = auto()  # the object that the call asks about, changes, counts or launches
    QUEUE = auto()
    QUEUES = auto()  # those of a command buffer
    BLOCKING = auto()
    WAITS = auto()
    EVENT = auto()  # receives the command's event
    SYNC_WAITS = auto()  # this and the next are to a recorded command what WAITS and EVENT are to others
    SYNC_POINT = auto()
    STATUS = auto()
    USER_DATA = auto()
    QUERY = auto()
    ANSWER = auto()
    ANSWER_SIZE = auto()
    INDEX = auto()  # of a kernel's argument
    VALUE = auto()  # points to an argument, which is copied
    ADDRESS = auto()  # is itself the argument, and the call does not touch what lies there
    EXEC_INFO = auto()  # a switch, or the addresses that a kernel may reach
    OPTIONS = auto()
    QUEUE_PROPERTIES = auto()
    SOURCE = auto()  # memory that the command reads
    TARGET = auto()  # memory that it writes, moves or frees
    MAPPED = auto()  # memory that it maps
    MAPPING = auto()  # the address that a map gave
    HOST_MEMORY = auto()  # a new object's first contents, or its storage
    PARENT = auto()
    SIZE = auto()
    MEMORY_FLAGS = auto()
    MAP_FLAGS = auto()
    MIGRATION_FLAGS = auto()
    BUFFER_REGION = auto()
    IMAGE_FORMAT = auto()
    IMAGE_SHAPE = auto()
    WIDTH = auto()
    HEIGHT = auto()
    DEPTH = auto()
    FILL_COLOR = auto()
    REGION = auto()
    HOST_ORIGIN = auto()
    ROW_PITCH = auto()  # in host memory, as the next is
    SLICE_PITCH = auto()


# The parameter that names what a call retains or releases, and the change in count.
REFERENCE_CHANGES = {
    Action.RETAIN: (Role.SUBJECT, 1),
    Action.RELEASE: (Role.SUBJECT, -1),
    Action.FREE: (Role.TARGET, -1),
}
_COMMANDS = frozenset(list(Action)[list(Action).index(Action.READ) :])


@value_class
class Parameter:
    name: str
    ctype: str  # without `const`; a function pointer is `callback`
    const: bool
    length: str | None  # the parameter that counts its elements, or a number
    role: Role | None = None
    offset: str | None = None  # the parameter that says where the access starts: an offset or an origin
    is_optional: bool = False  # a number that a spec may leave out, for zero
    since: int = 0  # the first revision of the extension that has it, as a cl_version

    @property
    def is_pointer(self) -> bool:
        return self.ctype.endswith("*")

    @property
    def is_callback(self) -> bool:
        return self.ctype == "callback"

    @property
    def element(self) -> str:
        """The type that a pointer leads to."""
        return self.ctype.removesuffix("*")


class Function:
    """One row of the table."""

    def __init__(self, name: str, origin: str, slot: str, action: str, prototype: str = "") -> None:
        action, _, ability = action.partition("+")
        action, _, detail = action.partition(":")
        returns, _, declarations = prototype.removesuffix(")").partition("(")
        self.name = name
        self.extension = None if origin[0].isdigit() else origin
        self.since = (1, 0) if self.extension else (int(origin[0]), int(origin[2]))
        self.may_be_null = bool(self.extension) or origin.endswith("?")  # in a correct driver's table
        self.dispatch_slot = None if slot == "-" else int(slot)
        self.action = Action(action)
        self.enqueues = self.action in _COMMANDS
        self.records = detail if self.action is Action.RECORD else ""  # the function that enqueues the same
        self.waits_for_users = detail == "when_unused"
        self.ability = ability or None  # the optional feature that it needs, as in `Device.abilities`
        self.returns = returns
        self.parameters = tuple(_parse_parameter(text) for text in declarations.split(", ") if text)
        self.parameter_names = tuple(parameter.name for parameter in self.parameters)
        self.by_role = {parameter.role: parameter for parameter in self.parameters if parameter.role}

    @property
    def slot(self) -> int:
        """Its place in a driver's dispatch table. Every core function has one."""
        assert self.dispatch_slot is not None, self.name
        return self.dispatch_slot

    @property
    def added_parameter(self) -> Parameter | None:
        """The parameter that earlier revisions of its extension lack, if there is one."""
        return next((parameter for parameter in self.parameters if parameter.since), None)

    @property
    def needs_callback(self) -> bool:
        """Whether the call does nothing without a callback."""
        return self.action in (Action.SET_CALLBACK, Action.RUN_NATIVE)

    @property
    def returns_object(self) -> bool:
        """Whether it returns an object, an SVM allocation or a mapping."""
        return self.returns not in ("cl_int", "void") and self.action is not Action.LOOK_UP

    def position(self, parameter: str) -> int | None:
        """Returns the parameter's index, or None if there is none of that name."""
        return self.parameter_names.index(parameter) if parameter in self.parameter_names else None

    def name_of(self, role: Role) -> str:
        """Returns the name of the parameter with that role, or an empty string if there is none."""
        parameter = self.by_role.get(role)
        return parameter.name if parameter else ""

    def __repr__(self) -> str:
        return self.name


def _parse_parameter(text: str) -> Parameter:
    declaration, _, annotation = text.partition(" @")
    declaration, _, revision = declaration.partition(">=")
    major, minor, patch = map(int, (revision or "0.0.0").split("."))
    is_optional = declaration.endswith("=0")
    ctype, _, declarator = declaration.removesuffix("=0").removeprefix("const ").rpartition(" ")
    name, _, length = declarator.removesuffix("]").partition("[")
    role, _, offset = annotation.removesuffix(")").partition("(")
    is_const = text.startswith("const ")
    since = major << 22 | minor << 12 | patch
    return Parameter(
        name,
        ctype,
        is_const,
        length or None,
        Role(role) if role else None,
        offset or None,
        is_optional,
        since,
    )


def _read_rows() -> dict[str, list[str]]:
    lines = Path(__file__).with_suffix(".txt").read_text("ascii").splitlines()
    return {row[0]: row for row in (line.split(" ", 4) for line in lines if line and line[0] != "#")}


_ROWS = _read_rows()


@cache
def function(name: str) -> Function:
    """Returns the row of that name. Rows are parsed at first use, since a run needs few of them."""
    return Function(*_ROWS[name])


def function_names() -> list[str]:
    """Returns the functions that have a prototype, and so can be called."""
    return [name for name, row in _ROWS.items() if len(row) == 5]


def core_function_names() -> list[str]:
    """Returns the functions of OpenCL itself, which a loader exports."""
    return [name for name, row in _ROWS.items() if row[1][0].isdigit()]


def all_functions() -> list[Function]:
    """Returns every row, in the table's order."""
    return [function(name) for name in _ROWS]


def find_function(name: str) -> Function | None:
    """Returns the row of that name, or None for a function that the table lacks."""
    return function(name) if name in _ROWS else None


def names_with(action: Action) -> frozenset[str]:
    """Returns the callable functions with that action."""
    actions = ((name, row[3].replace(":", "+").split("+")[0]) for name, row in _ROWS.items() if len(row) == 5)
    return frozenset(name for name, own in actions if own == action)


BUILDS, LAUNCHES = names_with(Action.BUILD), names_with(Action.LAUNCH)
