"""The command line. It parses, calls the workspace and renders; heavy imports wait until a command runs."""

from importlib import import_module

from onrecord.cli.app import app, main

__all__ = ["app", "main"]

# In the order of `--help`.
_SUBJECTS = (
    "experiment", "label", "record", "replay", "report", "evidence", "intake", "monitor", "channel", "server", "worker",
)  # fmt: skip
for _subject in _SUBJECTS:
    import_module(f"onrecord.cli.{_subject}_commands")
