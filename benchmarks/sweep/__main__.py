"""Lists the jobs on which fastml takes more time or memory than scikit-learn.

Each line gives the lead, scikit-learn's time over fastml's, for each step. A loss is over 1.1 times
its time, or over its memory plus the input's size.
"""

import argparse
import multiprocessing
import os
import re
import statistics
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor

from benchmarks.sweep.jobs import CLIFFS, Job, draw_job
from benchmarks.sweep.measure import Measured, measure

ALLOWED_TIME = 1.1
# Resident memory moves by about this much from run to run.
MEMORY_RESOLUTION = 1.0


def losses(ours: Measured, theirs: Measured) -> Iterator[tuple[str, str]]:
    """Each step that loses, and by how much."""
    for step, seconds in ours.seconds.items():
        if seconds > ALLOWED_TIME * theirs.seconds[step]:
            yield step, f"{seconds:.3g} s against {theirs.seconds[step]:.3g}"
    step = max(ours.megabytes, key=ours.megabytes.__getitem__)
    allowed = max(theirs.megabytes.values()) + theirs.input_megabytes
    if ours.megabytes[step] > allowed + MEMORY_RESOLUTION:
        yield step, f"{ours.megabytes[step]:.1f} MB where {allowed:.1f} are allowed"


def sweep(jobs: dict[int, Job], clock: str) -> None:
    leads, lost, excused = defaultdict(list), [], []
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, context) as first, ProcessPoolExecutor(1, context) as second:
        for index, job in jobs.items():
            try:
                theirs = second.submit(measure, "sklearn", job, clock).result()
            except ValueError as error:
                print(f"{index}. {job}: scikit-learn refuses it: {error}")
                continue
            ours = first.submit(measure, "fastml", job, clock).result()
            for step in job.steps:
                leads[step].append(theirs.seconds[step] / ours.seconds[step])
            cells = ", ".join(f"{step} {leads[step][-1]:.2f}" for step in job.steps)
            print(f"{index}. {job}: {cells}", flush=True)
            for step, words in losses(ours, theirs):
                excuse = theirs.excuse if step == "fit" else ""
                words += f" (scikit-learn {excuse})" if excuse else ""
                (excused if excuse else lost).append(f"{index}. {job}: {step}, {words}")
                print(f"    loses: {step}, {words}", flush=True)
    leads["all steps"] = [lead for values in leads.values() for lead in values]
    for step, values in leads.items():
        mean, median = statistics.geometric_mean(values), statistics.median(values)
        print(f"{step}: {len(values)} leads, geometric mean {mean:.2f}, median {median:.2f}")
    print(f"{len(excused)} exceptions", *excused, f"{len(lost)} losses", *lost, sep="\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m benchmarks.sweep", description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=300, help="how many to draw")
    parser.add_argument("--cliffs", action="store_true", help="run the listed jobs instead")
    parser.add_argument("-k", default="", help="keep the jobs whose line matches this expression")
    parser.add_argument("--only", type=int, nargs="+", help="keep the jobs with these numbers")
    parser.add_argument("--cpu", action="store_true", help="CPU time on one thread: a busy machine")
    arguments = parser.parse_args()
    if arguments.cpu:
        os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", LOKY_MAX_CPU_COUNT="1")
    drawn = (
        CLIFFS if arguments.cliffs else [draw_job(arguments.seed, i) for i in range(arguments.jobs)]
    )
    kept = {
        index: job
        for index, job in enumerate(drawn)
        if re.search(arguments.k, str(job)) and index in (arguments.only or [index])
    }
    sweep(kept, "process_time" if arguments.cpu else "perf_counter")
