"""Takes secrets out of source files. Every line keeps its number, and the code still parses."""

import ast
import io
import re
import tokenize
from collections.abc import Iterator, Mapping
from itertools import accumulate

from onrecord.domain.secrets import REDACTED, is_distinctive, secret_in, secret_spans

_PROSE_TOKENS = {"STRING", "COMMENT", "FSTRING_MIDDLE", "TSTRING_MIDDLE"}
# Each takes a name and then its value: os.getenv("API_KEY", "…"), request.add_header("X-Token", "…").
_NAME_THEN_VALUE = {"getenv", "get", "setdefault", "putenv", "setenv", "add_header", "config", "env"}
_WRAPPERS = {"SecretStr", "SecretBytes", "Secret", "Field", "field", "AzureKeyCredential"}

Edit = tuple[int, int, str]  # start, end, replacement


def without_secrets(parsed: Mapping[str, tuple[str, ast.Module]], known: list[str]) -> tuple[dict[str, str], list[str]]:
    """The files' texts, and each "file.py:12" at which one was changed."""
    literals = {path: list(_secret_literals(tree)) for path, (_, tree) in parsed.items()}
    # A secret that is named in one place is still a secret where it is repeated without its name.
    known = known + [secret for found in literals.values() for _, secret in found if is_distinctive(secret)]
    files, places = {}, []
    for path, (text, _) in parsed.items():
        lines = text.split("\n")
        starts = list(accumulate((len(line) + 1 for line in lines), initial=0))
        edits = [_literal_edit(node, secret, lines, starts) for node, secret in literals[path]]
        files[path], offsets = _apply(text, [*edits, *_prose_edits(text, starts, known)])
        places += [f"{path}:{text.count(chr(10), 0, offset) + 1}" for offset in offsets]
    return files, list(dict.fromkeys(places))


def _secret_literals(tree: ast.Module) -> Iterator[tuple[ast.Constant, str]]:
    for node in ast.walk(tree):
        for label, value in _labelled(node):
            for literal in _literals(value):
                if secret := secret_in(_name_of(label), _text_of(literal)):
                    yield literal, secret


def _labelled(node: ast.AST) -> Iterator[tuple[ast.AST | None, ast.AST | None]]:
    """Each value that this node gives a name to."""
    match node:
        case ast.Assign(targets=[ast.Tuple(elts=names)], value=ast.Tuple(elts=values)):
            yield from zip(names, values, strict=False)
        case ast.Assign():
            yield from ((target, node.value) for target in node.targets)
        case ast.AnnAssign() | ast.NamedExpr():
            yield node.target, node.value
        case ast.keyword():
            yield node, node.value
        case ast.Dict():
            yield from zip(node.keys, node.values, strict=True)
        case ast.arguments():
            yield from zip(reversed(node.posonlyargs + node.args), reversed(node.defaults), strict=False)
            yield from zip(node.kwonlyargs, node.kw_defaults, strict=True)
        case ast.Call(args=[ast.Constant() as name, *rest]) if _name_of(node.func) in _NAME_THEN_VALUE:
            yield from ((name, value) for value in rest[:1] + _defaults(node))


def _literals(value: ast.AST | None) -> Iterator[ast.Constant]:
    """The string literals that an expression may evaluate to."""
    match value:
        case ast.Constant(value=str() | bytes()):
            yield value
            return
        case ast.BoolOp(values=options) | ast.List(elts=options) | ast.Tuple(elts=options):
            pass
        case ast.IfExp():
            options = [value.body, value.orelse]
        case ast.Call() if _name_of(value.func) in _WRAPPERS:
            options = value.args[:1] + _defaults(value)
        case ast.Call() if _name_of(value.func) in _NAME_THEN_VALUE:
            options = value.args[1:2] + _defaults(value)
        case _:
            return
    for option in options:
        yield from _literals(option)


def _defaults(call: ast.Call) -> list[ast.expr]:
    return [keyword.value for keyword in call.keywords if keyword.arg == "default"]


def _name_of(node: ast.AST | None) -> str:
    match node:
        case ast.Name(id=name) | ast.Attribute(attr=name) | ast.arg(arg=name):
            return name
        case ast.keyword(arg=str(name)) | ast.Constant(value=str(name)):
            return name
        case ast.Subscript(slice=ast.Constant(value=str(name))):
            return name
    return ""


def _text_of(literal: ast.Constant) -> str:
    return literal.value.decode("latin-1") if isinstance(literal.value, bytes) else str(literal.value)


def _literal_edit(literal: ast.Constant, secret: str, lines: list[str], starts: list[int]) -> Edit:
    def offset(line: int, column: int) -> int:
        return starts[line - 1] + len(lines[line - 1].encode()[:column].decode())  # ast counts UTF-8 bytes

    last_line = literal.end_lineno or literal.lineno
    written = "b" * isinstance(literal.value, bytes) + f'"{_text_of(literal).replace(secret, REDACTED)}"'
    if breaks := "\n" * (last_line - literal.lineno):
        written = f"({written}{breaks})"
    elif lines[last_line - 1].encode()[literal.col_offset : literal.end_col_offset].endswith(b"'"):
        written = written.replace('"', "'")  # it may stand inside an f-string
    return offset(literal.lineno, literal.col_offset), offset(last_line, literal.end_col_offset or 0), written


def _prose_edits(text: str, starts: list[int], known: list[str]) -> Iterator[Edit]:
    """Secrets that show by their shape or value, in strings and comments."""
    if not any(secret_spans(text, known)):
        return
    for token in tokenize.generate_tokens(io.StringIO(text).readline):
        if tokenize.tok_name[token.type] in _PROSE_TOKENS:
            at = starts[token.start[0] - 1] + token.start[1]
            for start, end in secret_spans(token.string, known):
                breaks = re.findall(r"\\?\n", token.string[start:end])
                yield at + start, at + end, REDACTED + "".join(breaks)


def _apply(text: str, edits: list[Edit]) -> tuple[str, list[int]]:
    """Where edits overlap, the one that starts first covers them all."""
    pieces, offsets, done = [], [], 0
    for start, end, replacement in sorted(edits, key=lambda edit: (edit[0], -edit[1])):
        if start >= done:
            pieces += [text[done:start], replacement]
            offsets.append(start)
        done = max(done, end)
    return "".join(pieces) + text[done:], offsets
