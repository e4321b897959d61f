"""The base class of the objects that a model file can store."""

from typing import ClassVar


class ModelFormatError(ValueError):
    """A model file failed an explicit check. Any other exception while reading one is an internal error."""


def check_condition(condition: object, message: str) -> None:
    """Raise `ModelFormatError(message)` unless `condition` is true."""
    if not condition:
        raise ModelFormatError(message)


class Serializable:
    """A dataclass whose fields are JSON values, arrays, other `Serializable` objects, or tuples and dicts of those.

    `tag` identifies the class in a model file. `keys` maps a field name to its key in the file, where the two differ.
    """

    tag: ClassVar[str]
    classes_by_tag: ClassVar[dict[str, type[Serializable]]] = {}
    stored_keys: ClassVar[dict[str, str]] = {}

    @classmethod
    def get_stored_key(cls, field_name: str) -> str:
        return cls.stored_keys.get(field_name, field_name)

    def __init_subclass__(cls, tag: str | None = None, keys: dict[str, str] | None = None) -> None:
        cls.stored_keys = cls.stored_keys | (keys or {})
        if tag is not None:
            cls.tag = tag
            Serializable.classes_by_tag[tag] = cls
