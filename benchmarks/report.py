"""Leads and scores as a Markdown table: ``python -m benchmarks.report SAVED_RUN.json...``."""

import argparse
import json
import statistics
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from benchmarks.workloads import GROUPS, WORKLOADS


class Result(NamedTuple):
    seconds: float
    score: float


# By workload, then by contender.
Results = dict[str, dict[str, Result]]


def read_runs(paths: list[str]) -> Results:
    """The results in runs that pytest-benchmark saved; later files replace earlier ones."""
    results: Results = defaultdict(dict)
    for path in paths:
        for entry in json.loads(Path(path).read_text())["benchmarks"]:
            result = Result(entry["stats"]["min"], entry["extra_info"]["score"])
            results[entry["params"]["name"]][entry["params"]["contender"]] = result
    return results


def leads(results: Results) -> dict[str, tuple[str, float]]:
    """For each workload with both sides measured, the fastest peer and the lead over it."""
    found = {}
    for name in WORKLOADS:
        peers = {peer: result.seconds for peer, result in results.get(name, {}).items()}
        ours = peers.pop("fastml", None)
        if ours and peers:
            fastest = min(peers, key=peers.__getitem__)
            found[name] = fastest, peers[fastest] / ours
    return found


def table(results: Results) -> str:
    lines = [
        "| Workload | fastml (s) | scikit-learn (s) | Fastest peer (s) | Lead | Target | Score "
        "| scikit-learn's |",
        "|---|--:|--:|--:|--:|--:|--:|--:|",
    ]
    found = leads(results)
    for name, (peer, lead) in found.items():
        row, target = results[name], WORKLOADS[name].target
        ours, reference = row["fastml"], row.get("sklearn")
        cells = [
            name,
            f"{ours.seconds:.3g}",
            f"{reference.seconds:.3g}" if reference else "",
            f"{peer} {row[peer].seconds:.3g}",
            f"{lead:.2f}",
            f"{target:g}{'' if lead >= target else ' (missed)'}",
            f"{ours.score:.4f}",
            f"{reference.score:.4f}" if reference else "",
        ]
        lines.append(f"| {' | '.join(cells)} |")
    lines.append("")
    for group, names in GROUPS.items():
        if group_leads := [found[name][1] for name in names if name in found]:
            mean, median = statistics.geometric_mean(group_leads), statistics.median(group_leads)
            lines.append(
                f"{group}: {len(group_leads)} leads, geometric mean {mean:.2f}, median {median:.2f}"
            )
    return "\n".join(lines)


def draw(results: Results, path: str) -> None:
    from matplotlib.figure import Figure

    found = {name: lead for name, lead in leads(results).items() if not name.startswith("trim")}
    names = sorted(found, key=lambda name: found[name][1])
    ax = Figure(figsize=(7, 0.6 + 0.2 * len(names)), layout="constrained").subplots()
    bars = ax.barh(names, [found[name][1] - 1 for name in names], left=1, color="#2b6a8f")
    labels = [f"{found[name][1]:.1f} ({found[name][0]})" for name in names]
    ax.bar_label(bars, labels, padding=3, fontsize="small")
    ax.set(xscale="log", xlabel="Times as fast as the fastest peer (named)")
    ax.margins(x=0.2, y=0.01)
    ax.xaxis.set_major_formatter("{x:g}")
    ax.spines[["top", "right"]].set_visible(False)
    ax.figure.savefig(path, dpi=100)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="+")
    parser.add_argument("--chart", help="an image file to draw the leads in")
    arguments = parser.parse_args()
    results = read_runs(arguments.runs)
    print(table(results))
    if arguments.chart:
        draw(results, arguments.chart)
