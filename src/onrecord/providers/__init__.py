"""Model endpoints and prices."""
