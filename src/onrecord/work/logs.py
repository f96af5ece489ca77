"""One JSON object a line on stderr, with no content and no secret in it."""

import faulthandler
import json
import logging
import os
import sys
import traceback
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from onrecord.domain.ids import timestamp
from onrecord.domain.secrets import redact, secret_values

_STANDARD = {*vars(logging.makeLogRecord({})), "message", "asctime", "color_message"}


class JsonLines(logging.Formatter):
    """Formats a log record as JSON, with the plain values in `extra` as fields.

    An exception's text may quote content, so it gives its type and place.
    """

    def __init__(self) -> None:
        super().__init__()
        self._secrets = secret_values(os.environ)

    def format(self, record: logging.LogRecord) -> str:
        line: dict[str, Any] = {
            "at": timestamp(datetime.fromtimestamp(record.created, UTC)),
            "level": record.levelname.lower(),
            "logger": record.name,
            "pid": record.process,
            "message": record.getMessage().partition("\n")[0],  # asyncio quotes exceptions on the lines after
        }
        for name, value in vars(record).items():
            if name not in _STANDARD and isinstance(value, str | int | float):
                line[name] = value
        if record.exc_info and record.exc_info[0]:
            kind, _, trace = record.exc_info
            line["exception"] = kind.__name__
            line["stack"] = [f"{frame.filename}:{frame.lineno} {frame.name}" for frame in traceback.extract_tb(trace)]
        return json.dumps(
            {key: redact(one, self._secrets) if isinstance(one, str) else one for key, one in line.items()}
        )


def _silence_subprocesses() -> None:
    """Discards what a replayed workflow or an evaluator prints, which may be content, or pass for a line of the log."""
    sys.stderr = os.fdopen(os.dup(2), "w", buffering=1, errors="backslashreplace")  # a copy is not inherited
    faulthandler.enable(sys.stderr)
    with Path(os.devnull).open("wb") as nowhere:
        os.dup2(nowhere.fileno(), 2)


def configure_logging() -> None:
    """Ours from INFO up, and the libraries' from WARNING up."""
    if sys.stderr is sys.__stderr__:
        _silence_subprocesses()
    handler = logging.StreamHandler()
    handler.setFormatter(JsonLines())
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("onrecord").setLevel(logging.INFO)
    logging.captureWarnings(True)
