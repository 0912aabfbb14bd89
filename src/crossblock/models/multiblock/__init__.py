"""Multiblock PLS-DA: its inputs, its fitted record and the estimator."""
