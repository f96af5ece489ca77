"""Queries for people who browse: light rows, search, and what is related to a record."""
