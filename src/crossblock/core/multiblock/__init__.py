"""Multiblock PLS-DA (DIABLO; Singh et al. 2019): one PLS recursion for each of B blocks.

Only the weights are found jointly (`weights`). Each block then deflates and predicts as in `pls`,
and the model's prediction is the mean of the blocks' (`average`).
"""
