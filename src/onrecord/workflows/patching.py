"""Replaces methods in place, those of classes written in C too."""

import ctypes
import gc
from collections.abc import Callable
from typing import Any


def replace_method(owner: type, name: str, replacement: Any) -> None:
    """Changes the class itself, since a stand-in class would miss existing objects and fail `isinstance`."""
    gc.get_referents(vars(owner))[0][name] = replacement
    ctypes.pythonapi.PyType_Modified(ctypes.py_object(owner))


def wrap_method(owner: type, name: str, wrap: Callable[[Any], Any]) -> None:
    wrapper = wrap(getattr(owner, name))
    try:
        setattr(owner, name, wrapper)
    except TypeError:  # the class is immutable
        replace_method(owner, name, wrapper)
