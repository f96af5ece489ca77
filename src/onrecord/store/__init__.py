"""Tables, content, the ledger and migrations."""
