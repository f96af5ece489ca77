"""Tries a sender's template or patterns in a process with little time and memory. It fails if they need more.

Its input is JSON lines: what to try, and then the variables of each case.
"""

import os
import sys
from contextlib import suppress
from types import FrameType
from typing import Any

from onrecord.domain.errors import BadInput
from onrecord.domain.limits import MIB
from onrecord.domain.values import decode

SECONDS = 2  # of processor time
BYTES_A_SECOND = MIB // 2  # each so much input earns one more
MEMORY_MIB = 512


def _limit(seconds: int) -> None:
    with suppress(ImportError, ValueError):  # a system without these limits has the caller's time-out
        import resource

        resource.setrlimit(resource.RLIMIT_CPU, (seconds + 1, seconds + 1))  # one is for starting
        resource.setrlimit(resource.RLIMIT_AS, (MEMORY_MIB * MIB, MEMORY_MIB * MIB))


def _try_patterns(patterns: list[str]) -> None:
    import regex  # type: ignore[import-untyped, unused-ignore]

    with suppress(regex.error):  # the caller meets this itself, and explains it
        for pattern in patterns:
            regex.compile(pattern)


def _watch(frame: FrameType, event: str, argument: Any) -> Any:
    """Notices a constant that is too large, which Jinja works out as it compiles and would hide."""
    frame.f_trace_lines = False
    if event == "exception" and argument[0] is MemoryError:
        os._exit(1)
    return _watch


def main() -> None:
    _limit(int(sys.argv[1]))
    lines = map(decode, sys.stdin.buffer)
    order = next(lines)
    if "patterns" in order:
        return _try_patterns(order["patterns"])
    from onrecord.domain.prompts import Prompt

    try:
        sys.settrace(_watch)
        prompt = Prompt(order["messages"])
        sys.settrace(None)
        for variables in lines:
            prompt.render(**variables)
    except BadInput as error:
        if isinstance(error.__context__, MemoryError):
            raise


if __name__ == "__main__":
    main()
