"""Two candidates or two executions, side by side."""
