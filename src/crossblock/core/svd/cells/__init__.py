"""PLSC of a design, whose rows fall into C cells: groups, conditions, or their combinations.

The decomposed matrix M stacks the cross-products of blocks of rows. Behavioural PLSC has a block
for each cell. Mean-centred PLSC has one, whose Y turns the product into centred cell means.
"""
