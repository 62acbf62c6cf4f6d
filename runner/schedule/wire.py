"""Makes and reads pickles in which some objects are only named, because the other side holds them already."""

import io
import pickle
from collections.abc import Callable
from typing import Any


def pack(value: object, name_of: Callable[[object], object]) -> bytes:
    """Pickles a value. `name_of` gives an object's name, or None if it is to be pickled as usual."""

    class Packer(pickle.Pickler):
        """Writes an object's name in place of the object."""

        def persistent_id(self, item: object) -> object:
            return name_of(item)

    Packer(stream := io.BytesIO()).dump(value)
    return stream.getvalue()


def unpack(data: bytes, named: Callable[[Any], Any]) -> Any:
    class Unpacker(pickle.Unpickler):
        """Reads a name as the object that it stands for."""

        def persistent_load(self, name: Any) -> Any:
            return named(name)

    return Unpacker(io.BytesIO(data)).load()
