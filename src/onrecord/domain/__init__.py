"""Frozen records and their rules. Nothing here does I/O."""
