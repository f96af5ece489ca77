"""Jobs, and what workers share."""
