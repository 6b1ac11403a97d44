"""`spinemetry cobb`."""
