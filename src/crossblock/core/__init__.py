"""The mathematics: arrays in, frozen dataclasses out. Nothing here prints or handles a label.

The path of X
-------------
1. A `Source` stores it, and applies a task to its chunks (`sources`, `views`).
2. A `DesignMatrix` builds products from those, under each resample's `ColumnTransform`.
3. A `Preprocessor` fits and applies the steps (`preprocessing`).
4. A `FitProblem` fits batches of resamples: `pls` to predict, `svd` to describe.

Products, the recursion and the SVD use only the array API standard, so they run on any `Backend`.
Random draws, fold bookkeeping and all results are NumPy arrays on the host.

Symbols
-------
n, p : rows and columns of X
k    : classes, or responses
q    : response columns that the recursion carries (k - 1 for classes)
H    : components
F    : resamples of the rows in a batch (folds or bootstrap draws)
L    : target vectors in a batch (permutations)
W    : (F, n) row weights: 0 or 1 for a fold, counts for a bootstrap draw
xp   : the array namespace: NumPy, CuPy or PyTorch

Batch axes come first and the long axis last, so vectors are stored as rows: the weights of a
model are (H, p) and its scores (H, n).
"""
