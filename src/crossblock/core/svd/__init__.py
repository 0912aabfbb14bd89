"""PLSC and PLSCA: the generalised SVD of the cross-product of two coded tables."""
