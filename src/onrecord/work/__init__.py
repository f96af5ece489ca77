"""Hands work to the handlers that it was given."""
