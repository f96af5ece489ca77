"""Runs a user's workflow: in their own process while it is recorded, and from frozen code in a subprocess."""
