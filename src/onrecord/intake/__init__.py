"""Evidence that arrives from elsewhere: traces, and what applications recorded."""
