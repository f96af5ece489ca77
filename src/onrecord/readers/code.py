"""Freezes a function with the user's own files that it imports. The code is read, never run."""

import ast
import io
import os
import re
import tokenize
import warnings
from dataclasses import dataclass
from importlib.util import decode_source
from pathlib import Path

from onrecord.domain.code import FrozenCode
from onrecord.domain.errors import BadInput, suggestion
from onrecord.domain.limits import MAX_VALUE_BYTES, MIB
from onrecord.domain.secrets import secret_values
from onrecord.readers.code_imports import bound_names, imported_names, levels_climbed
from onrecord.readers.code_modules import OwnModules, package_root
from onrecord.readers.code_secrets import without_secrets

_CODING_COOKIE = re.compile(r"(#.*?coding[:=][ \t]*)[-\w.]+")


@dataclass(frozen=True)
class Source:
    code: FrozenCode
    root: Path  # the folder that stands on sys.path
    secrets: list[str]  # each "file.py:12" at which a secret was redacted
    imports: frozenset[str]  # the top-level names of imported modules that are not the user's own


def freeze_reference(reference: str, folder: Path) -> Source:
    """Freezes "checks.py:score", with the path taken from `folder`."""
    name, _, function = reference.rpartition(":")
    if not name.endswith(".py") or not function:
        raise BadInput(f"{reference!r} should be a Python file and a function, as in checks.py:score.")
    return _freeze(folder / Path(name).expanduser(), function, folder)


def freeze_code(file: Path, function: str) -> Source:
    return _freeze(file, function, file.parent)


def _freeze(file: Path, function: str, folder: Path) -> Source:
    file = Path(os.path.normpath(file.absolute()))
    text, tree = _read(file)
    _check_defined(function, tree, file)
    root = package_root(file, levels_climbed(tree))
    # A script may be named `run` or `app.v2.py`, and its copy must still be importable.
    stem = file.name.removesuffix(".py").replace(".", "_")
    entry = (file.parent / f"{stem}.py").relative_to(root).as_posix()
    module = _module_of(entry)
    own = OwnModules(root, module.partition(".")[0], [folder.absolute(), file.parent])

    parsed, others = {entry: (text, tree)}, set[str]()
    waiting = [module, *imported_names(tree, _package_of(entry))]
    seen = set[str]()
    while waiting:
        if (name := waiting.pop()) in seen:
            continue
        seen.add(name)
        if "*" in name:
            waiting += (module for module, path in own.matching(name).items() if _is_python(path))
        found = own.files_for(name)
        if not found:
            others.add(name.partition(".")[0])
        for relative, path in found.items():
            if relative not in parsed:
                parsed[relative] = _read(path)
                waiting += imported_names(parsed[relative][1], _package_of(relative))

    files, places = without_secrets(dict(sorted(parsed.items())), secret_values(os.environ))
    others -= {_module_of(relative).partition(".")[0] for relative in files}
    return Source(FrozenCode(module=module, function=function, files=files), root, places, frozenset(others))


def _module_of(relative: str) -> str:
    return relative.removesuffix(".py").removesuffix("/__init__").replace("/", ".")


def _package_of(relative: str) -> str:
    return relative.rpartition("/")[0].replace("/", ".")


def _read(file: Path) -> tuple[str, ast.Module]:
    try:
        if not file.is_file():
            beside = [other.name for other in file.parent.glob("*.py")]
            raise BadInput(f"{file} is not a file. {suggestion(file.name, beside) if beside else 'Check the path.'}")
        if file.stat().st_size > MAX_VALUE_BYTES:
            raise BadInput(f"{file} is over {MAX_VALUE_BYTES // MIB} MiB, which is the limit.")
        text = _decoded(file.read_bytes())
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Python gives them when it runs the file
            return text, ast.parse(text, str(file))
    except SyntaxError as error:
        place = f"{file}:{error.lineno}" if error.lineno else file
        raise BadInput(f"{place} is not valid Python: {error.msg}.") from None
    except UnicodeError:
        raise BadInput(f"{file} is not text in the encoding that Python reads it in. Save it as UTF-8.") from None
    except OSError as error:
        raise BadInput(f"{file} cannot be read: {error.strerror}.") from None
    except (RecursionError, MemoryError, LookupError, ValueError) as error:
        raise BadInput(f"{file} cannot be parsed as Python: {error}.") from None


def _is_python(file: Path) -> bool:
    try:
        return bool(_read(file))
    except BadInput:
        return False


def _decoded(data: bytes) -> str:
    """Frozen files are written out as UTF-8, so a declaration of any other encoding is changed to match."""
    text = decode_source(data)
    encoding, _ = tokenize.detect_encoding(io.BytesIO(data).readline)
    return text if encoding.startswith("utf-8") else _CODING_COOKIE.sub(r"\1utf-8", text, count=1)


def _check_defined(function: str, tree: ast.Module, file: Path) -> None:
    if "<" in function:
        raise BadInput(f"{function} in {file} cannot be imported. Define it with `def` at the top of the file.")
    names, wanted = set(bound_names(tree)), function.partition(".")[0]
    if not names & {wanted, "*", "__getattr__"}:
        functions = [node.name for node in tree.body if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)]
        raise BadInput(f"{file} defines no function {function!r}. {suggestion(wanted, functions)}")
