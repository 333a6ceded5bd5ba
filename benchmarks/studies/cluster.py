"""Peak memory of a whole process that clusters 100,000 rows by Ward and by single linkage."""

import resource
import sys

import numpy as np

from fastml.cluster import AgglomerativeClustering


def main() -> None:
    X = np.random.default_rng(0).normal(size=(100_000, 16))
    for linkage in sys.argv[1:] or ("ward", "single"):
        AgglomerativeClustering(linkage=linkage).fit(X)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        megabytes = peak / (1e6 if sys.platform == "darwin" else 1e3)
        print(f"{linkage}, {len(X):,} x {X.shape[1]}: peak so far {megabytes:.0f} MB")


if __name__ == "__main__":
    main()
