"""Fuzzy similarity measures, transforms and their optimiser, in 2D and 3D."""
