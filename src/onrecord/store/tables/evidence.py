"""Checkpoints, exports, holds and erasures."""
