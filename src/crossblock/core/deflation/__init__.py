"""Canonical PLS and PLSCA regression: the recursion of `pls`, run on the coded tables of `svd`."""
