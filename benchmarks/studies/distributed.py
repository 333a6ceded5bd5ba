"""Ridge, k-means and TRIM on four times the workers' memory limit, and on a tenth of those rows.

The rows are never stored: each pass makes every chunk again from its seed, which stands in for
reading it from disk. The time of such a pass alone is printed too.
"""

import argparse
import math
import resource
import time

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster

from fastml import distributed
from fastml.cluster import KMeans
from fastml.linear_model import Ridge
from fastml.poisoning import TRIMRegressor

N_WORKERS = 2
N_COLUMNS = 100
CHUNK_ROWS = 40_000
N_CLUSTERS = 4
POISON = 0.1
RUNS = ["one_pass", "ridge", "kmeans", "trim"]
COEF = np.linspace(-1, 1, N_COLUMNS)


def make_rows(seed: int) -> np.ndarray:
    """Unit cubes, of which each cluster's is moved along a column of its own."""
    # Eight cells from each draw, so that making rows does not hide the cost of fitting them.
    cells = np.random.PCG64(seed).random_raw(CHUNK_ROWS * N_COLUMNS // 8).view(np.uint8)
    X = cells.reshape(CHUNK_ROWS, N_COLUMNS) / 256
    rows = np.arange(CHUNK_ROWS)
    X[rows, rows % N_CLUSTERS] += 100
    return X


def make_targets(X: np.ndarray, seed: int, poison: float) -> np.ndarray:
    rng = np.random.default_rng([seed, 1])
    return X @ COEF + 0.1 * rng.standard_normal(len(X)) + 50 * (rng.random(len(X)) < poison)


def make_data(n_chunks: int) -> tuple[da.Array, da.Array, da.Array]:
    """X, and its clean and poisoned targets."""
    lengths = (CHUNK_ROWS,) * n_chunks
    X = da.map_blocks(
        lambda block_id: make_rows(block_id[0]),
        chunks=(lengths, (N_COLUMNS,)),
        meta=np.empty((0, 0)),
    )
    clean, poisoned = (
        X.map_blocks(
            lambda rows, poison, block_id: make_targets(rows, block_id[0], poison),
            poison,
            drop_axis=1,
            meta=np.empty(0),
        )
        for poison in (0.0, POISON)
    )
    return X, clean, poisoned


def clocks(client: Client) -> np.ndarray:
    """Wall time, and the CPU time of the client, scheduler and workers."""
    cpu = time.process_time() + sum(client.run(time.process_time).values())
    return np.array([time.perf_counter(), cpu])


def measure(client: Client, n_chunks: int, names: list[str]) -> dict[str, np.ndarray]:
    X, clean, poisoned = make_data(n_chunks)
    print(f"{len(X):,} x {N_COLUMNS}, {X.nbytes / 1e9:.2f} GB", flush=True)

    def coef_error(model: Ridge | TRIMRegressor) -> str:
        return f"largest error of a coefficient {np.abs(model.coef_ - COEF).max():.1e}"

    def ridge() -> str:
        return coef_error(distributed.fit(Ridge(), X, clean))

    def kmeans() -> str:
        model = distributed.fit(KMeans(N_CLUSTERS, random_state=0), X)
        share = model.inertia_ / (X.size / 12)
        return f"{model.n_iter_} rounds, inertia {share:.4f} of the true clusters'"

    def trim() -> str:
        model = distributed.fit(TRIMRegressor(random_state=0), X, poisoned)
        return f"{coef_error(model)}, {1 - model.inlier_mask_.mean():.1%} distrusted"

    def one_pass() -> str:
        return f"mean {X.mean().compute():.3f}"

    seconds = {}
    for run in (one_pass, ridge, kmeans, trim):
        if run.__name__ not in names:
            continue
        start = clocks(client)
        outcome = run()
        seconds[run.__name__] = wall, cpu = clocks(client) - start
        print(f"  {run.__name__:9}{wall:6.1f} s ({cpu:5.1f} s of CPU)  {outcome}", flush=True)
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--limit", type=float, default=500, help="each worker's memory, in MB")
    parser.add_argument("--only", nargs="+", choices=RUNS, default=RUNS)
    arguments = parser.parse_args()
    limit = int(arguments.limit * 1e6)
    n_small = math.ceil(0.4 * N_WORKERS * limit / (8 * CHUNK_ROWS * N_COLUMNS))
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    options["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=N_WORKERS, memory_limit=limit, **options) as cluster,
        Client(cluster) as client,
    ):
        workers = set(client.nthreads())
        print(f"{N_WORKERS} workers, limited to {N_WORKERS * limit / 1e9:.2f} GB in all")
        # The workers import fastml before the clock starts.
        distributed.fit(Ridge(), *make_data(4 * N_WORKERS)[:2])
        small, large = (measure(client, n, arguments.only) for n in (n_small, 10 * n_small))
        for name in small:
            wall, cpu = large[name] / small[name]
            print(f"{name:9} on 10 times the rows: {wall:.1f} times the time, {cpu:.1f} the CPU")
        peaks = client.run(lambda: resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024)
        print(f"Peak memory of a worker: {max(peaks.values()) / 1e6:.0f} MB")
        print(f"Workers lost: {len(workers - set(peaks))}")


if __name__ == "__main__":
    main()
