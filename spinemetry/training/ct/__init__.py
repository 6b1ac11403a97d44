"""Training and evaluation of the CT models."""
