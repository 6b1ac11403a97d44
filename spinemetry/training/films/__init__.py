"""Train and evaluate the radiograph model."""
