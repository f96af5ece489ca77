"""The command that works through queued jobs."""
