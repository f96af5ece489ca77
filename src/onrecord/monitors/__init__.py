"""Monitors that watch a workflow in production, and the alerts that they raise."""
