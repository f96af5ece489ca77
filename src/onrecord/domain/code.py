"""A user's Python function, frozen with the source files that it imports."""

from onrecord.domain.frozen import Frozen


class FrozenCode(Frozen):
    module: str  # dotted, importable once `files` stand under a folder on sys.path
    function: str
    files: dict[str, str]  # relative POSIX path -> source text, sorted by path
