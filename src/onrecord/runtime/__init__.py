"""Executes one frozen configuration."""
