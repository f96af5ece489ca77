"""Evidence that an outsider can verify, and erasure that leaves it verifiable."""
