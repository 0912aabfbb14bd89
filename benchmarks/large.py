"""Data larger than memory, at full size and at a tenth: ``make bench-large``.

It writes about 10 GB to a temporary directory. Memory is the peak of the process's private pages,
less what it held before the job, so the page cache does not count. Linux only.
"""

import sys
import tempfile
import threading
import time
import warnings
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from unittest.mock import patch

import dask.array as da
import numpy as np
from bed_reader import open_bed
from distributed import Client, LocalCluster
from scipy import sparse

import crossblock as cb
from benchmarks.timing import generate_classes, measure_seconds
from crossblock.core.sources import ArraySource
from crossblock.io.formats.plink import BedSource
from crossblock.parallel.threads import ThreadedSource


def read_private_megabytes():
    status = Path("/proc/self/status").read_text()
    return int(status.partition("RssAnon:")[2].split()[0]) / 1000


def measure_job(name, job, source=None, size=1):
    """Print a job's time, its peak memory, and its passes over a kind of source of that size."""
    before, done, cells = read_private_megabytes(), threading.Event(), []
    peak, read = [before], source and source.read

    def sample_memory():
        while not done.wait(0.01):
            peak[0] = max(peak[0], read_private_megabytes())

    def count_reads(self, rows, columns):
        block = read(self, rows, columns)
        cells.append(block.size * (not self.in_memory))
        return block

    threading.Thread(target=sample_memory).start()
    try:
        with patch.object(source, "read", count_reads) if source else nullcontext():
            elapsed = measure_seconds(job)
    finally:
        done.set()
    passes = f", {sum(cells) / size:.2f} passes" if source else ""
    print(f"  {name}: {elapsed:.2f} s, {peak[0] - before:,.0f} MB{passes}", flush=True)


def load_rows(path, start, stop):
    return np.load(path, mmap_mode="r")[start:stop]


def benchmark_tall(directory, share):
    n, p, path = int(10_000_000 * share), 200, directory / "tall.npy"
    X = np.lib.format.open_memmap(path, "w+", np.float32, (n, p))
    block, labels = generate_classes(100_000, p, dtype=np.float32)
    for i, start in enumerate(range(0, n, len(block))):
        X[start : start + len(block)] = block + np.float32(i / 100)
    X.flush()
    X, y = np.load(path, mmap_mode="r"), np.resize(labels, n).astype(np.int8)
    print(f"PLS-DA, {n:,} x {p} float32 on disk; the scores take {n * 5 * 8 / 1e6:,.0f} MB")
    for dtype in (np.float32, np.float64):
        parts = (np.asarray(X[i : i + 50_000], dtype) for i in range(0, n, 50_000))
        measure_job(
            f"bare X'X in {dtype.__name__}", partial(sum, (part.T @ part for part in parts))
        )
    measure_job("fit", lambda: cb.PLSDA(5).fit(X, y), ArraySource, X.size)
    validate = partial(cb.cross_validate, cb.PLSDA(5), X, y, cv=10, repeats=1)
    measure_job("10-fold, scored", lambda: validate().scores, ArraySource, X.size)

    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster):
        rows = da.arange(n, chunks=100_000)
        spread = rows.map_blocks(
            lambda own: load_rows(path, own[0], own[-1] + 1),
            new_axis=1,
            chunks=(100_000, p),
            meta=block[:0],
        )
        cb.PLSDA(5).fit(spread[:400_000], y[:400_000])  # the workers import crossblock
        sent = read_loopback_megabytes()
        measure_job("fit on two Dask workers", lambda: cb.PLSDA(5).fit(spread, y))
        print(f"  network traffic: {read_loopback_megabytes() - sent:,.0f} MB")


def read_loopback_megabytes():
    return int(Path("/sys/class/net/lo/statistics/tx_bytes").read_text()) / 1e6


def benchmark_plink(directory, share):
    n, p, path = 5000, int(500_000 * share), directory / "study.bed"
    genotypes, items = cb.datasets.make_genotypes(n, 2000, 30, missing=0.01)
    # PLINK's two-bit codes for 0, 1 and 2 copies and a missing call, four samples to a byte.
    codes = np.array([3, 2, 0, 1], np.uint8)[genotypes.fillna(3).to_numpy(int).T].reshape(
        -1, n // 4, 4
    )
    packed = (codes << np.arange(0, 8, 2, dtype=np.uint8)).sum(axis=2, dtype=np.uint8)
    with path.open("wb") as file:
        file.write(bytes([0x6C, 0x1B, 1]))
        for i in range(p // 2000):
            file.write(np.roll(packed, i, axis=1).tobytes())
    path.with_suffix(".fam").write_text("".join(f"0 {name} 0 0 0 0\n" for name in items.index))
    path.with_suffix(".bim").write_text("".join(f"1\trs{j}\t0\t{j}\tA\tG\n" for j in range(p)))
    print(f"PLSCA, {n:,} x {p:,} PLINK against 30 items")

    def run_baseline(vectors, back):
        """Read, expand two levels and the missing calls, and multiply."""
        B = np.ones((vectors, n))
        with open_bed(path, n, p) as bed:
            for start in range(0, p, 500):
                block = bed.read(np.s_[:, start : start + 500], dtype="int8")
                for level in (1, 2, -127):
                    indicator = (block == level).astype(np.float64)
                    product = B @ indicator
                    if back:
                        product @ indicator.T

    measure_job("bare first pass", partial(run_baseline, 151, False))
    measure_job("bare second pass", partial(run_baseline, 2, True))
    table, model = cb.read_plink(path), cb.PLSCA()
    map_chunks = ThreadedSource.map_chunks

    def time_job(*arguments):
        start = time.perf_counter()
        yield from map_chunks(*arguments)
        print(f"    one pass: {time.perf_counter() - start:.2f} s")

    with patch.object(ThreadedSource, "map_chunks", time_job):
        measure_job(
            "fit: counting, first and second pass",
            lambda: model.fit(table, items),
            BedSource,
            n * p,
        )
    if "no-permutations" not in sys.argv:
        permute = partial(cb.permutation_test, model, table, items)
        measure_job("999 permutations", permute, BedSource, n * p)


def benchmark_sparse_fit(_, share):
    n, p, rng = int(200_000 * share), 20_000, np.random.default_rng(0)
    nonzero_count = int(0.03 * p)
    columns = (np.arange(nonzero_count) * (p // nonzero_count)).astype(np.int32) + rng.integers(
        0, p // nonzero_count, (n, nonzero_count), np.int32
    )
    X = sparse.csr_array(
        (
            rng.random(n * nonzero_count),
            columns.ravel(),
            np.arange(n + 1, dtype=np.int32) * nonzero_count,
        ),
        (n, p),
    )
    print(
        f"PLS-DA, sparse {n:,} x {p:,}, which takes "
        f"{(X.data.nbytes + X.indices.nbytes) / 1e6:,.0f} MB"
    )
    measure_job("fit", lambda: cb.PLSDA(5).fit(X, np.arange(n) % 3))


def main():
    """Words on the command line choose: tall, plink, sparse_fit; tenth or full; no-permutations."""
    warnings.simplefilter("ignore", cb.CrossblockWarning)
    jobs, shares = (
        (benchmark_tall, benchmark_plink, benchmark_sparse_fit),
        {"tenth": 0.1, "full": 1},
    )
    for job in [job for job in jobs if job.__name__.removeprefix("benchmark_") in sys.argv] or jobs:
        for share in [shares[word] for word in sys.argv if word in shares] or shares.values():
            with tempfile.TemporaryDirectory() as directory:
                job(Path(directory), share)


if __name__ == "__main__":
    main()
