"""The system's random bytes, drawn in bulk: each draw hands the interpreter's lock to another thread."""

import os

_SIZE, _AT_ONCE = 32, 256
_unused: list[bytes] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_unused.clear)  # or parent and child would make the same salts and ids


def random_block() -> bytes:
    """32 bytes that no other caller gets."""
    try:
        return _unused.pop()
    except IndexError:
        drawn = os.urandom(_SIZE * _AT_ONCE)
        _unused.extend([drawn[start : start + _SIZE] for start in range(_SIZE, len(drawn), _SIZE)])
        return drawn[:_SIZE]
