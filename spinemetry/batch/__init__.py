"""Many cases: finding, running and resuming them."""
