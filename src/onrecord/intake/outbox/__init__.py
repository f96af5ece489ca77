"""The application's end of recording to a server: it records into an outbox, and a forwarder empties that."""
