"""Commands that calibrate an evaluator and write reports."""
