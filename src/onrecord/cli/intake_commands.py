"""Commands that take in traces and define model connections."""
