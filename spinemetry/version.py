"""The software version."""

VERSION = "0.1.0"
