"""Data sets, augmentation, fitting and evaluation."""
