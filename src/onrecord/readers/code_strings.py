"""Reads a string that source code puts together, such as f"rules.{kind}". The code is read, never run."""

import ast
from collections.abc import Callable


def pattern_of(text: ast.expr, *, unknown: str, quote: Callable[[str], str] = str) -> str:
    """Gives the string's literal parts through `quote`, with `unknown` for each part that only a run would show."""
    match text:
        case ast.Constant(value=str(literal)):
            return quote(literal)
        case ast.JoinedStr(values=parts):
            return "".join(pattern_of(part, unknown=unknown, quote=quote) for part in parts)
        case ast.BinOp(op=ast.Add()):
            return "".join(pattern_of(part, unknown=unknown, quote=quote) for part in (text.left, text.right))
    return unknown
