"""A system of record for AI decisions."""
