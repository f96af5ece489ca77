"""The pages that `onrecord serve` shows."""
