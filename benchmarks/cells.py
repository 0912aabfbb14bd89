"""Behavioural and mean-centred PLSC beside pyplsc, in process time."""

from functools import partial

import numpy as np
import pandas as pd
import pyplsc

import crossblock as cb
from benchmarks.timing import generate_classes, is_selected, measure_process_seconds

SUBJECT_COUNT, CONDITION_COUNT = 40, 3
# pyplsc's default. It runs a share of them, and its time is scaled up.
RESAMPLE_COUNT, PEER_RESAMPLE_COUNT = 5000, 100


def compare_with_pyplsc(name, model, peer, X, Y, labels):
    options = {"cells": labels[["group", "condition"]], "groups": labels["subject"]}
    options |= {"n_resamples": RESAMPLE_COUNT, "progress": False}
    for function, peer_method in (
        (cb.permutation_test, peer.permute),
        (cb.bootstrap, peer.bootstrap),
    ):
        title = f"{name} {function.__name__} {len(X)} x {X.shape[1]:,}"
        if is_selected(title):
            seconds = measure_process_seconds(partial(function, model, X, Y, **options))
            job = partial(peer_method, PEER_RESAMPLE_COUNT, print_prog=False)
            peer_seconds = measure_process_seconds(job) * RESAMPLE_COUNT / PEER_RESAMPLE_COUNT
            ratio = peer_seconds / seconds
            print(f"{title:<44} pyplsc {peer_seconds:.0f} s | {seconds:.2f} s = {ratio:.0f}x")


def main():
    subjects = np.arange(SUBJECT_COUNT).repeat(CONDITION_COUNT)
    conditions = np.tile(np.arange(CONDITION_COUNT), SUBJECT_COUNT)
    groups = 2 * subjects // SUBJECT_COUNT
    labels = pd.DataFrame({"group": groups, "subject": subjects, "condition": conditions})
    X = generate_classes(len(labels), 20_000)[0]
    Y = X[:, :4] + np.random.default_rng(0).normal(size=(len(X), 4))
    design = {"labels": labels, "stratify": [True, False, True]}
    peers = pyplsc.PLSC(), pyplsc.BDA()
    peers[0].fit(X, Y, **design)
    peers[1].fit(X, **design)
    compare_with_pyplsc("behavioural", cb.PLSC(), peers[0], X, Y, labels)
    compare_with_pyplsc("mean-centred", cb.MeanCenteredPLSC(), peers[1], X, None, labels)
