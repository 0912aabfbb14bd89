"""Measure by simulation the error rates of tests, intervals, limits and class rules.

Each module's `list_experiments` yields (table, name, function of a random generator).
"""

import zlib

import numpy as np


def create_generator(name):
    """A generator seeded by `name`, so that an experiment does not depend on which others run."""
    return np.random.default_rng(zlib.crc32(name.encode()))
