"""Prompts, models, datasets, policies and evaluators, each in versions that never change."""
