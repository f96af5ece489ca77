"""In frozen code, each execution's clock starts where its source's did.

Inside a tool it is the real one, and so it is for a library that dates a signature or a token.
"""

import sys
import time
from datetime import UTC, date, datetime, timedelta, timezone, tzinfo

from onrecord.workflows.credential_code import needs_real_clock
from onrecord.workflows.patching import replace_method
from onrecord.workflows.scope import Invocation, current

real_time = time.time


def _shifted() -> Invocation | None:
    """Gives the invocation whose clock the caller reads."""
    if (scope := current()) is None or scope.within is not None:
        return None
    frame = sys._getframe(1)
    while frame.f_globals is globals() and frame.f_back:
        frame = frame.f_back
    return None if needs_real_clock(frame) else scope.invocation


def _now() -> float:
    return real_time() + (invocation.clock_shift_s if (invocation := _shifted()) else 0)


def _offset() -> int | None:
    return invocation.utc_offset_s if (invocation := _shifted()) else None


def _datetime_now(cls: type[datetime], tz: tzinfo | None = None) -> datetime:
    if tz is None and (offset := _offset()) is not None:
        return cls.fromtimestamp(_now(), timezone(timedelta(seconds=offset))).replace(tzinfo=None)
    return cls.fromtimestamp(_now(), tz)


def _today(cls: type[date]) -> date:
    return _datetime_now(cls) if issubclass(cls, datetime) else cls.fromordinal(_datetime_now(datetime).toordinal())


def install() -> None:
    localtime, gmtime, strftime = time.localtime, time.gmtime, time.strftime

    def local(seconds: float | None = None) -> time.struct_time:
        if seconds is None and (offset := _offset()) is not None:
            return gmtime(_now() + offset)
        return localtime(_now() if seconds is None else seconds)

    vars(time).update(
        time=_now,
        time_ns=lambda: int(_now() * 1e9),
        localtime=local,
        gmtime=lambda seconds=None: gmtime(_now() if seconds is None else seconds),
        strftime=lambda pattern, moment=None: strftime(pattern, moment or local()),
    )
    replace_method(datetime, "now", classmethod(_datetime_now))
    replace_method(datetime, "utcnow", classmethod(lambda cls: _datetime_now(cls, UTC).replace(tzinfo=None)))
    replace_method(date, "today", classmethod(_today))
