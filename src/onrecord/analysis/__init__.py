"""Pure functions from evidence to figures."""
