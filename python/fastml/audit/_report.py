"""The result of an audit, as text, as data and as a page."""

import copy
import dataclasses
import html
import importlib.util
import math
import os
import textwrap
from pathlib import Path
from typing import Any

import numpy as np

from fastml.audit._findings import Measure

_WIDTH = 96


class AuditReport:
    """What `audit_model` found. It holds neither the model nor the rows.

    ``print(report)`` gives a short summary, and a notebook shows the whole page.
    """

    def __init__(self, content: dict[str, Any]) -> None:
        self._content: dict[str, Any] = _plain(content)

    def to_dict(self) -> dict[str, Any]:
        """The report as dicts, lists, text, finite numbers, booleans and None.

        Returns
        -------
        dict
            With the keys ``evasion``, ``poisoning``, ``privacy``, ``model``, ``settings`` and
            ``versions``. The first three have a ``status``: "found", "not found",
            "not applicable" or "failed". A number that is not finite is None.
        """
        return copy.deepcopy(self._content)

    def to_html(self, path: str | os.PathLike[str] | None = None) -> str | None:
        """Write one HTML page that loads nothing else and runs no script.

        Parameters
        ----------
        path : str or path, optional
            The file to write.

        Returns
        -------
        str or None
            The page, if no path is given.

        Raises
        ------
        ImportError
            Without fastml's ``report`` extra.
        """
        if not _can_draw():
            raise ImportError(
                "The page needs Jinja2 and matplotlib. Install fastml's 'report' extra."
            )
        from fastml.audit._page import render

        page = render(self._content, self._findings())
        if path is None:
            return page
        Path(path).write_text(page, encoding="utf-8", errors="xmlcharrefreplace")
        return None

    def __repr__(self) -> str:
        model = self._content["model"]
        measure = Measure(**model["measure"])
        lines = [
            f"Audit of {model['name']}: {measure.name} {measure.show(model['test_score'])} on "
            f"{model['n_test']:,} test rows"
        ]
        for finding in self._findings():
            lines += ["", f"{finding['title']}: {finding['status'].upper()}"]
            for mark, text in (("  ", finding["summary"]), ("  > ", finding["advice"])):
                lines += textwrap.TextWrapper(_WIDTH, mark, " " * len(mark)).wrap(text or "")
        return "\n".join(map(_printable, lines))

    def _repr_html_(self) -> str | None:
        if not _can_draw():
            return None
        # A frame keeps the page's styles and the notebook's apart.
        return (
            f'<iframe title="Model audit" sandbox srcdoc="{html.escape(self.to_html() or "")}" '
            'style="width: 100%; height: 48rem; border: 0"></iframe>'
        )

    def _findings(self) -> list[dict[str, Any]]:
        content, privacy = self._content, self._content["privacy"]
        return [
            content["evasion"],
            content["poisoning"],
            privacy["membership"],
            privacy["stored_rows"],
            *privacy["attributes"],
        ]


def _printable(line: str) -> str:
    """A column's name must not steer the terminal."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in line)


def _can_draw() -> bool:
    return all(map(importlib.util.find_spec, ("jinja2", "matplotlib")))


def _plain(value: Any) -> Any:
    """The value in JSON's own types."""
    if dataclasses.is_dataclass(value):
        value = vars(value)
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
