"""The REST API, one subject a module."""
