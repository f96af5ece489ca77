"""The command line. It parses, calls the workspace and renders; heavy imports wait until a command runs."""

from onrecord.cli import experiment_commands, record_commands
from onrecord.cli.app import app, main

__all__ = ["app", "experiment_commands", "main", "record_commands"]
