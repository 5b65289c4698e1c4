"""What a board is called when nobody has named it."""

import re
from collections.abc import Iterator
from itertools import count
from pathlib import Path

TABLE = "a DataFrame"
_MOST_MODELS = 3


def names_for(origin: str) -> Iterator[str]:
    """Ever more particular names for outputs from a path, from `NAME=FOLDER...` or from TABLE."""
    models = re.findall(r"(?:^| )([^ =/\\]+)=", origin)
    if origin == TABLE:
        names = ["table"]
    elif models and origin.startswith(f"{models[0]}="):
        more = len(models) - _MOST_MODELS
        names = ["+".join(models[:_MOST_MODELS]) + (f"+{more}-more" if more > 0 else "")]
    else:
        parts = Path(origin).resolve().parts[1:] or ("root",)
        names = ["/".join(parts[-depth:]) for depth in range(1, len(parts) + 1)]
    # A colon would be read as the start of an edition's number.
    names = [name.replace(":", "-") for name in names]
    yield from names
    yield from (f"{names[0]}-{number}" for number in count(2))
