"""`spinemetry screen`."""
