"""Predictive PLS: one recursion over four product strategies, and what is built on it."""
