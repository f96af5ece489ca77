"""Commands that serve a team."""
