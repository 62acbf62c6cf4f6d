"""Pickles in which some objects are only named, because the other side holds them already."""

import io
import pickle
from collections.abc import Callable
from typing import Any


def pack(value: Any, name_of: Callable[[Any], Any]) -> bytes:
    """`name_of` gives None for an object that is to be pickled as usual."""

    class Packer(pickle.Pickler):
        def persistent_id(self, item: Any) -> Any:
            return name_of(item)

    Packer(stream := io.BytesIO()).dump(value)
    return stream.getvalue()


def unpack(data: bytes, named: Callable[[Any], Any]) -> Any:
    class Unpacker(pickle.Unpickler):
        def persistent_load(self, name: Any) -> Any:
            return named(name)

    return Unpacker(io.BytesIO(data)).load()
