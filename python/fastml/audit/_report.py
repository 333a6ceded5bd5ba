"""The result of an audit, as text, as data and as a page."""

import copy
import dataclasses
import html
import importlib.util
import math
import os
import textwrap
import types
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import clone

from fastml._base.params import one_of
from fastml._base.text import printable
from fastml.audit._compare import Change, compare, findings_of
from fastml.audit._findings import LEFT_OUT, SEVERITIES, STATUSES, Measure

_ADVISING = ("evasion", "poisoning", "backdoor", "privacy")
_WIDTH = 96


class AuditReport:
    """What `audit_model` found. It holds neither the model nor the rows.

    ``print(report)`` gives a short summary, and a notebook shows the whole page.

    See Also
    --------
    audit_model : Returns it.

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> from fastml.audit import audit_model
    >>> from fastml.neighbors import KNeighborsClassifier
    >>> X, y = load_breast_cancer(return_X_y=True)
    >>> rows = X[:400], y[:400], X[400:], y[400:]
    >>> model = KNeighborsClassifier().fit(*rows[:2])
    >>> report = audit_model(model, *rows, checks="stored_rows", verbose=0)
    >>> print(report)  # doctest: +ELLIPSIS
    Audit of KNeighborsClassifier: accuracy 93.5% on 169 test rows
    <BLANKLINE>
    Stored rows: FOUND, high
    ...

    The same is there as data, by which a test can hold back a release.

    >>> report.to_dict()["severity"]
    'high'
    """

    # Reports that were pickled without advised models have none.
    _advised: Mapping[str, Any] = types.MappingProxyType({})

    def __init__(self, content: dict[str, Any], advised: Mapping[str, Any] | None = None) -> None:
        self._content: dict[str, Any] = _plain(content)
        self._advised = dict(advised or {})

    def advised_model(self, check: str) -> Any:
        """The defended model that the report advises, unfitted.

        A defence is advised only if its gain is clear, and it keeps the score and each class's
        recall within three points. It has the steps, class weights and threshold of the audited
        model, and the seed that it was measured with, unless it is private training. Fit it with
        the same sample weights.

        Parameters
        ----------
        check : {"evasion", "poisoning", "backdoor", "privacy"}

        Returns
        -------
        estimator or None
            A new copy. None if nothing was found, or no defence qualifies. Dropping suspect rows is
            no model: if that is advised, this is the next best defence that qualifies.
        """
        one_of(*_ADVISING).check("check", check, "advised_model")
        return clone(self._advised[check]) if check in self._advised else None

    def compare(self, earlier: "AuditReport | Mapping[str, Any]") -> list[Change]:
        """What changed since an earlier audit, beyond chance.

        Parameters
        ----------
        earlier : AuditReport or dict
            A report, or its ``to_dict()``, also after a trip through JSON.

        Returns
        -------
        list of Change
            Those for the worse first. Empty if chance explains every difference.
        """
        content = earlier._content if isinstance(earlier, AuditReport) else earlier
        if not isinstance(content, Mapping):
            raise TypeError(f"earlier must be a report or its dict. Got {type(earlier).__name__}.")
        try:
            return compare(content, self._content)
        except (KeyError, TypeError, AttributeError) as error:
            raise ValueError(
                f"earlier is not the dict of an audit report. {type(error).__name__}: {error}"
            ) from None

    def to_dict(self) -> dict[str, Any]:
        """The report as dicts, lists, text, finite numbers, booleans and None.

        Returns
        -------
        dict
            With the keys ``status``, ``severity``, ``doubts``, ``evasion``, ``poisoning``,
            ``backdoor``, ``suspect_rows``, ``privacy``, ``not_tested``, ``model``, ``threat``,
            ``settings``, ``record`` and ``versions``. The whole and each check have a ``status``,
            which is "found", "not found", "not applicable" or "failed", and a ``severity``, which
            is "none", "low", "medium" or "high". A number that is not finite is None.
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
        for doubt in self._content.get("doubts", ()):
            lines += textwrap.TextWrapper(_WIDTH, "  ! ", "    ").wrap(doubt)
        left_out = []
        for finding in self._findings():
            if finding["summary"] == LEFT_OUT:
                left_out.append(finding["title"].lower())
                continue
            is_rated = finding.get("severity", "none") != "none"
            severity = f", {finding['severity']}" if is_rated else ""
            lines += ["", f"{finding['title']}: {finding['status'].upper()}{severity}"]
            limits = [("  ! ", limit) for limit in finding.get("limits", ())]
            for mark, text in (("  ", finding["summary"]), *limits, ("  > ", finding["advice"])):
                lines += textwrap.TextWrapper(_WIDTH, mark, " " * len(mark)).wrap(text or "")
        if left_out:
            lines += ["", *textwrap.wrap(f"Left out of checks: {', '.join(left_out)}.", _WIDTH)]
        return "\n".join(map(printable, lines))

    def _repr_html_(self) -> str | None:
        if not _can_draw():
            return None
        # A frame keeps the page's styles and the notebook's apart.
        return (
            f'<iframe title="Model audit" sandbox srcdoc="{html.escape(self.to_html() or "")}" '
            'style="width: 100%; height: 48rem; border: 0"></iframe>'
        )

    def _findings(self) -> list[dict[str, Any]]:
        """Worst first."""
        return sorted(
            findings_of(self._content),
            key=lambda finding: (
                -SEVERITIES.index(finding.get("severity", "none")),
                STATUSES.index(finding["status"]),
            ),
        )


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
