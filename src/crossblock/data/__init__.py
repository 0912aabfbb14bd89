"""Labelled input: tables in any container, and the alignment of their rows and columns."""
