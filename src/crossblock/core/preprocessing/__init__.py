"""Preprocessing: steps that are fitted to each resample's training rows, and then scaling."""
