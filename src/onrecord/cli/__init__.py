"""The command line. It parses, calls the workspace and renders; heavy imports wait until a command runs."""

from importlib import import_module

from onrecord.cli.app import app, main

__all__ = ["app", "main"]

# In the order of `--help`.
for _subject in ("experiment", "label", "record", "replay", "report", "evidence", "intake", "server", "worker"):
    import_module(f"onrecord.cli.{_subject}_commands")
