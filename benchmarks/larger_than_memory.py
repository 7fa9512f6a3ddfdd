"""Gaussian cross-validation on Parquet files far larger than the workers' memory, beside a bare scan.

Run as `python -m benchmarks.larger_than_memory`. The files go in a temporary directory, which is removed.
"""

import argparse
import math
import os
import resource
import sys
import tempfile
import time
from pathlib import Path

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
from distributed import Client, LocalCluster

from shrinkpath import Lasso

MEGABYTE = 1e6
DATA_TO_MEMORY, MOST_SCANS = 4, 3


def write_partition(file, seed, rows, columns):
    random = np.random.default_rng(seed)
    X = random.standard_normal((columns, rows)).T
    frame = pd.DataFrame(X, copy=False).add_prefix("x")
    frame["y"] = X[:, :5].sum(axis=1) + 3 * random.standard_normal(rows)
    frame.to_parquet(file, use_dictionary=False)  # a dictionary of random floats only slows the writing


def peak_megabytes():
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak * (1 if sys.platform == "darwin" else 1024) / MEGABYTE


def scan(data):
    """Decode every column of every partition, and do nothing with it."""
    return dask.delayed(sum)([dask.delayed(len)(partition) for partition in data.to_delayed()]).compute()


def timed(work, *arguments):
    start = time.perf_counter()
    result = work(*arguments)
    return time.perf_counter() - start, result


def measure(client, folder, options):
    limit = options.workers * options.memory * MEGABYTE
    count = math.ceil(DATA_TO_MEMORY * limit / (8 * options.rows * (options.columns + 1)))
    files = [folder / f"{number:05}.parquet" for number in range(count)]
    client.gather(client.map(write_partition, files, range(count), rows=options.rows, columns=options.columns))
    size = sum(file.stat().st_size for file in files)
    print(f"{count * options.rows:,} rows, {options.columns} columns, {count} files, {size / MEGABYTE:,.0f} MB")
    print(f"{size / limit:.2f} times the memory limit of {options.workers} workers, {options.memory} MB each")
    client.restart()  # so that the peaks are not those of writing

    data = dd.read_parquet(folder)
    scan(data)
    scan_peak = max(client.run(peak_megabytes).values())
    Lasso("y ~ .", data.partitions[: 4 * options.workers]).cv()  # loads the kernels in every process
    workers, rounds = client.run(os.getpid), []
    for _ in range(options.rounds):
        scanning, _ = timed(scan, data)
        learning, model = timed(Lasso, "y ~ .", data)
        validating, result = timed(model.cv, 10)
        rounds.append((scanning, learning, validating))
    scanning, learning, validating = np.min(rounds, axis=0)

    for name, seconds in [
        ("bare scan", scanning),
        ("schema", learning),
        ("path and 10-fold CV", validating),
        ("schema, path and CV", learning + validating),
    ]:
        print(f"{name:<22}{seconds:6.1f} s {seconds / scanning:6.2f} scans")
    worker_peak = max(client.run(peak_megabytes).values())
    print(f"peak memory of a worker: {scan_peak:.0f} MB scanning, {worker_peak:.0f} MB fitting")
    print(f"peak memory of the client and scheduler: {peak_megabytes():.0f} MB")
    print(result.at("1se"))
    if client.run(os.getpid) != workers:
        sys.exit("A worker was restarted during the fit, so its peak is unknown.")
    if validating > MOST_SCANS * scanning:
        sys.exit(f"Cross-validation took more than {MOST_SCANS} scans' time.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--memory", type=int, default=700, help="each worker's limit, in MB")
    parser.add_argument("--rows", type=int, default=60_000, help="in each file")
    parser.add_argument("--columns", type=int, default=50)
    parser.add_argument("--rounds", type=int, default=2, help="the best time of these is reported")
    options = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as folder,
        LocalCluster(
            n_workers=options.workers,
            threads_per_worker=1,
            memory_limit=options.memory * MEGABYTE,
            host="127.0.0.1",
            dashboard_address=None,
        ) as cluster,
        Client(cluster) as client,
    ):
        measure(client, Path(folder), options)


if __name__ == "__main__":
    main()
