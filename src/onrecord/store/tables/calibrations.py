"""Calibrations of evaluators."""
