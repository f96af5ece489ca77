"""Designing, running and ranking experiments."""
