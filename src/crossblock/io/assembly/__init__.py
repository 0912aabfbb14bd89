"""Applying `ColumnRoles` to joined tables, which gives a `Dataset`."""
