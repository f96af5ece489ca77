"""Running a past execution again: retries, replays and drift studies."""
