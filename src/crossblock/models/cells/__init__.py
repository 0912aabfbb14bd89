"""PLSC of a design: behavioural PLSC within cells, and mean-centred PLSC."""
