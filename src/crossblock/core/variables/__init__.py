"""Which variables are associated with the other table: permutation tests and stability selection.

`tables` supplies chunks of coded columns, `permutations` rearranges Y, `association` multiplies
them, and `null_counts` reduces each block of products to counts. Further symbols:

v : variables in a block
w : coded columns of each of them
"""
