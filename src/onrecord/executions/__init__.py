"""What happened in an execution: reading its record, showing it and comparing two."""
