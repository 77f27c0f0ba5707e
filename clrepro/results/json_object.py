"""Converts the dataclasses of this package to and from JSON, as their annotations describe."""

from dataclasses import MISSING, Field, FrozenInstanceError, dataclass, field, fields
from enum import Enum
from types import UnionType
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeVar, dataclass_transform, get_args, get_origin

Json = dict[str, Any]
NOT_IN_JSON = {"in_json": False}  # the metadata of a field that is no key

_Class = TypeVar("_Class")


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def json_dataclass(cls: type[_Class]) -> type[_Class]:
    """Makes a dataclass that is quick to define: it inherits its comparison, its repr and its freezing."""
    return dataclass(eq=False, repr=False)(cls)


@json_dataclass
class JsonObject:
    """A dataclass whose fields are the keys of a JSON object.

    A field that has its default value is left out of the JSON, unless `ALWAYS_WRITTEN` names it. An object
    that was read from JSON is written back as it came, with any keys that this release does not know.
    """

    ALWAYS_WRITTEN: ClassVar[tuple[str, ...]] = ()

    _original: Json | None = field(default=None, kw_only=True, compare=False, metadata=NOT_IN_JSON)

    @classmethod
    def from_json(cls, content: Json) -> Self:
        """Returns the object that `content` describes. Content from outside must fit its schema first."""
        values = {key.name: _decode(key.type, content[key.name]) for key in _keys(cls) if key.name in content}
        return cls(**values, _original=content)

    def to_json(self) -> Json:
        """Returns the object as plain dictionaries, lists, strings and numbers."""
        original = self._original or {}
        content = dict(original) or dict.fromkeys(self.ALWAYS_WRITTEN)  # this sets the order of the keys
        for key in _keys(type(self)):
            value = getattr(self, key.name)
            encoded = _encode(value)
            is_required = key.name in self.ALWAYS_WRITTEN and (self._original is None or key.name in original)
            if is_required or value != _default(key) or original.get(key.name, MISSING) == encoded:
                content[key.name] = encoded
            else:
                content.pop(key.name, None)
        return content

    def _compared(self) -> dict[str, object]:
        return {key.name: getattr(self, key.name) for key in fields(self) if key.compare}

    if not TYPE_CHECKING:  # or mypy would let any name be assigned

        def __setattr__(self, name: str, value: object) -> None:
            if name in self.__dict__:
                raise FrozenInstanceError(f"cannot assign to field '{name}'")
            self.__dict__[name] = value

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and other._compared() == self._compared()

    def __hash__(self) -> int:
        return hash(tuple(self._compared().values()))

    def __repr__(self) -> str:
        values = ", ".join(f"{name}={value!r}" for name, value in self._compared().items())
        return f"{type(self).__name__}({values})"


def _keys(cls: type[JsonObject]) -> list[Field[Any]]:
    return [key for key in fields(cls) if key.metadata != NOT_IN_JSON]


def _default(key: Field[Any]) -> object:
    return key.default if key.default_factory is MISSING else key.default_factory()


def _encode(value: Any) -> Any:
    match value:
        case JsonObject():
            return value.to_json()
        case Enum():
            return value.value
        case tuple():
            return [_encode(item) for item in value]
        case dict():
            return {
                key: item.to_json() if isinstance(item, JsonObject) else item for key, item in value.items()
            }
    return value


def _decode(annotation: Any, value: Any) -> Any:
    container, arguments = get_origin(annotation), get_args(annotation)
    if value is None:
        return None
    if annotation is int and isinstance(value, float) and value.is_integer():  # JSON Schema takes 2.0 for 2
        return int(value)
    if container is UnionType:  # always of one type and None
        return _decode(arguments[0], value)
    if container is tuple:
        return tuple(_decode(arguments[0], item) for item in value)
    if container is dict:
        return {key: _decode(arguments[1], item) for key, item in value.items()}
    if container is None and issubclass(annotation, JsonObject):
        return annotation.from_json(value)
    if container is None and issubclass(annotation, Enum):
        return annotation(value)
    return value
