"""The REST API and OpenTelemetry intake."""
