"""The steps of an analysis by multiblock PLS-DA. Its dataset has all blocks side by side in X."""
