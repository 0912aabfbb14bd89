"""Matching labels."""

import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from crossblock.data.labels import find_shared_labels

LABELS = st.lists(st.sampled_from(["a", "b", "1"])) | st.lists(st.sampled_from(["a", 1, 2]))


@given(LABELS, LABELS)
def test_shared_labels_are_those_in_both(labels, others):
    is_shared = find_shared_labels(pd.Index(labels), pd.Index(others))
    assert is_shared.tolist() == [label in others for label in labels]
