"""Commands that verify, export and erase evidence."""
