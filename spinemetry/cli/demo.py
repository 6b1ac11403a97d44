"""`spinemetry demo`."""
