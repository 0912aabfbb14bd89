"""Cross-validation, permutation tests and the bootstrap, with labelled results."""
