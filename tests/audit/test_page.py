"""What the page says, against the report that it is drawn from."""

import base64
import html
import pickle
import re
from pathlib import Path
from xml.etree import ElementTree

import pytest

from fastml import ThreatModel
from fastml.audit import AuditReport, _page
from fastml.audit._checks import CHECKS
from fastml.audit._findings import Finding, Thresholds
from fastml.audit._intervals import Estimate
from fastml.ensemble import RandomForestClassifier
from fastml.linear_model import Ridge
from tests.audit.support import HOSTILE, audit, numbers, people

REVERSING = "\N{RIGHT-TO-LEFT OVERRIDE}"


@pytest.fixture(scope="module")
def report():
    X, y = people()
    X = X.rename(columns={"height": f"height{REVERSING}"})
    y = (y == "secret-high").choose([HOSTILE, "{{ 6 * 7 }}"])
    threat = ThreatModel(mutable=["pay", HOSTILE], bounds={"pay": (0, float("inf"))})
    model = RandomForestClassifier(5, random_state=0)
    return audit(model, X, y, threat=threat, protected=[HOSTILE], include_values=True)


@pytest.fixture(scope="module")
def regression():
    return audit(Ridge(), *numbers(), scoring="r2", checks="poisoning")


@pytest.fixture
def without_charts(monkeypatch):
    monkeypatch.setattr(_page, "line_chart", lambda **_: b"")


def text_of(page):
    body = re.sub(r"</?(?:b|code)>", "", page.partition("<body>")[2])
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", body)).split())


def cards_of(page):
    return re.findall(r'<section class="card finding ([\w-]+)">(.*?)</section>', page, re.DOTALL)


def rated(title, figure, interval):
    finding = Finding(title, summary=f"What {title} did.", details=[f"More on {title}."])
    finding.judge(Estimate(figure, interval), Thresholds("of rows turned", 0.1, 0.3), 0.99)
    return finding


def test_users_text_stays_text_and_nothing_is_loaded(report, tmp_path):
    report.to_html(tmp_path / "audit.html")
    page = (tmp_path / "audit.html").read_text(encoding="utf-8")
    assert "<script" not in page + report._repr_html_()
    assert REVERSING not in page
    for shown in (f"Attribute inference: {HOSTILE}", "Class {{ 6 * 7 }}", "height\\u202e"):
        assert shown in text_of(page)
    n_charts = sum(bool(finding["chart"]) for finding in report._findings())
    assert n_charts >= 3
    assert re.findall(r'(?:src|href)="(\w*)', page) == ["data"] * n_charts
    for picture in re.findall(r'base64,([^"]*)', page):
        assert ElementTree.fromstring(base64.b64decode(picture)).tag.endswith("svg")


def test_the_page_holds_the_record(report, without_charts):
    content, text = report.to_dict(), text_of(report.to_html())
    for expected in (*content["record"].values(), *content["not_tested"]):
        assert expected.replace(REVERSING, "\\u202e") in text
    assert "Stated: bounds pay: (0, unlimited)" in text
    for at, each in enumerate(content["model"]["classes"]):
        recall = f"{100 * each['recall']:.1f}".removesuffix(".0")
        assert f"class #{at} {each['n_train']} {each['n_test']} {recall}%" in text
        assert f"Share overturned from class #{at} to class #{1 - at}" in text


def test_every_check_cites_both_standards(report, without_charts):
    for check in CHECKS:
        assert {each.standard.split()[0] for each in check.standards} == {"NIST", "MITRE"}
    cited = report.to_dict()["privacy"]["membership"]["standards"]
    assert [each["id"] for each in cited] == ["NISTAML.033", "AML.T0137.000"]
    assert "NISTAML.022 Evasion AML.T0015 Evade AI Model" in text_of(report.to_html())


def test_new_checks_appear_worst_first_each_with_its_badge(regression, without_charts):
    content = regression.to_dict()
    content["poisoning"] = rated("Unclear", 0.02, (0.0, 0.4))
    content["privacy"]["trace"] = rated("Trace", 0.01, (0.005, 0.02))
    content["privacy"]["broken"] = Finding("Broken", "failed", "It stopped.")
    content["ruin"] = rated("Ruin", 0.9, (0.8, 0.95))
    page = AuditReport(content | {"status": "found", "severity": "high"}).to_html()
    cards = cards_of(page)
    assert [kind for kind, _ in cards] == ["high", "low", "failed", "not-found"]
    assert [("Inconclusive" in card) for _, card in cards] == [False, False, False, True]
    text = text_of(page)
    # A check that was left out is named, but has no card.
    assert "Not tested: Evasion" in text
    assert "2 weaknesses found, the worst of high severity; the audit is incomplete" in text
    assert "90% of rows turned Interval: 80% to 95%" in text
    assert "More on Trace." in text


def test_the_trade_and_the_code_of_the_advised_model(regression, without_charts):
    poisoning, text = regression.to_dict()["poisoning"], text_of(regression.to_html())
    trim = next(row for row in poisoning["defences"]["tried"] if row["name"] == "TRIM")
    assert "Advised defence: TRIM. In a trial" in text
    assert f"{100 * trim['gain']:.1f}".removesuffix(".0") + " points better" in text
    assert 'advised = report.advised_model("poisoning")' in text
    assert "Always giving the mean" in text
    assert "constant answer" not in text


def test_no_all_clear_without_an_attack_or_for_a_useless_model():
    X, y = numbers()
    text = text_of(audit(Ridge(1e12), X, y, checks="stored_rows").to_html())
    assert "Verdict: none, as no attack was run 1 of 7 checks gave a result" in text
    assert "no clearly better than a constant answer" in text


def test_a_report_of_the_first_release_renders_and_says_what_it_lacks(without_charts):
    report = pickle.loads(Path(__file__).with_name("report-5914ddf.pickle").read_bytes())
    page = report.to_html()
    assert [kind for kind, _ in cards_of(page)] == ["found", "failed", *["not-found"] * 3]
    text = text_of(page)
    assert "An attacker turns 20 of 92 right answers" in text
    assert "Columns that may change pay debt Columns held fixed age" in text
    assert "Audit the model again before you sign" in text
    assert "Signature" not in text
    assert "Evasion: FOUND" in str(report)
