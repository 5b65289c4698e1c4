"""Results as the values of strict JSON."""

import math
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from typing import Any


class Result:
    """A dataclass whose `to_dict()` is its fields."""

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        return _fields_of(self)


def plain(value: Any) -> Any:
    """Records become dicts and tuples lists. NaN and infinity become None."""
    if is_dataclass(value):
        return plain(value.to_dict()) if hasattr(value, "to_dict") else _fields_of(value)
    if hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _fields_of(record: Any) -> dict[str, Any]:
    names = [each.name for each in fields(record) if not each.name.startswith("_")]
    return {name: plain(getattr(record, name)) for name in names}
