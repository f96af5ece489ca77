"""Applying evaluators to executions and to labelled answers."""
