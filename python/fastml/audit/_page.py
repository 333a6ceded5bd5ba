"""The report's HTML page, drawn from the fields that every finding has, whatever its check."""

import base64
from collections.abc import Iterable
from typing import Any

import jinja2

from fastml._base.text import printable
from fastml.audit._findings import LEFT_OUT, STATUSES, Finding, Measure, Thresholds
from fastml.audit._words import count, listing, number, percent, points
from fastml.plot import line_chart

_NOT_FINITE = "not finite"
_LISTED_ITEMS = 60


def render(content: dict[str, Any], findings: list[dict[str, Any]]) -> str:
    """The page for a report's plain data and its findings, worst first. All text is escaped."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("fastml.audit", "templates"),
        autoescape=True,
        finalize=_as_text,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "shown": _shown,
        "sized": _sized,
        "signed": _signed,
        "spelt": _spelt,
        "counted": count,
        "listing": listing,
        "percent": percent,
        "points": points,
        "thousands": "{:,}".format,
        # Jinja's own filter would turn "ROC AUC" into "Roc auc".
        "capitalize": lambda text: text[:1].upper() + text[1:],
        "picture": _picture,
    }
    is_rated = "severity" in content
    blank = vars(Finding(""))
    return environment.get_template("report.html").render(
        content if is_rated else _from_first_release(content),
        findings=[blank | finding for finding in findings],
        is_rated=is_rated,
        doubts=content.get("doubts", ()),
        listed_items=_LISTED_ITEMS,
        left_out=LEFT_OUT,
    )


def _from_first_release(content: dict[str, Any]) -> dict[str, Any]:
    """Its reports have no severities, intervals, hashes or scores by class."""
    statuses = (content[group]["status"] for group in ("evasion", "poisoning", "privacy"))
    figures = content["evasion"]["figures"]
    used = {key: figures[key] for key in ("mutable", "fixed") if key in figures}
    return content | {
        "status": min(statuses, key=STATUSES.index),
        "severity": "none",
        "model": {"layers": [], "classes": [], "test_interval": None} | content["model"],
        "threat": {"stated": {}, "used": used},
        "not_tested": [
            "Back doors, poison aimed at one row, theft of the model, and the software around it.",
            "Refits used no sample weights.",
        ],
        "record": None,
    }


def _as_text(value: Any) -> Any:
    """Users' text must not reverse the line that it stands in, or hold what a file cannot."""
    # Markup, a subclass, comes from the templates' own macros.
    return "\n".join(map(printable, value.split("\n"))) if type(value) is str else value


def _shown(value: float | None, measure: dict[str, Any]) -> str:
    return _NOT_FINITE if value is None else Measure(**measure).show(value)


def _sized(figure: float | None, thresholds: dict[str, Any]) -> str:
    return _NOT_FINITE if figure is None else Thresholds(**thresholds).show(figure)


def _signed(gain: float | None, measure: dict[str, Any]) -> str:
    """A gain, in words that hold whichever way the measure runs."""
    if gain is None:
        return ""
    size = points(abs(gain)) if measure["is_share"] else number(abs(gain))
    if size in ("0", "0 points"):
        return "about the same"
    return f"{size} {'better' if gain > 0 else 'worse'}"


def _spelt(value: Any) -> str:
    """A setting, or a field of the threat model."""
    if isinstance(value, dict):
        return _joined((f"{key}: {_bracketed(item)}" for key, item in value.items()), "; ")
    if isinstance(value, list):
        return _joined(map(_bracketed, value), ", ")
    if isinstance(value, bool):
        return "yes" if value else "no"
    # A report holds None for infinity, as in a bound that is open.
    return "unlimited" if value is None else str(value)


def _bracketed(value: Any) -> str:
    return f"({_spelt(value)})" if isinstance(value, dict | list) else _spelt(value)


def _joined(items: Iterable[str], separator: str) -> str:
    words = list(items)
    rest = f" and {len(words) - _LISTED_ITEMS:,} more" if len(words) > _LISTED_ITEMS else ""
    return separator.join(words[:_LISTED_ITEMS]) + rest if words else "none"


def _picture(chart: dict[str, Any]) -> str:
    return "data:image/svg+xml;base64," + base64.b64encode(line_chart(**chart)).decode()
