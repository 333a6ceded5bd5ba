import numpy as np
import pytest

from fastml import evasion, plot
from fastml.linear_model import LogisticRegression
from tests.evasion.models import blobs, linear_classifier, loans, table_pipeline


def test_curves_are_drawn_in_order_of_budget():
    X, y = blobs()
    curve = evasion.robustness_curve(LogisticRegression().fit(X, y), X, y, budgets=[0.2, 0, 0.1])
    ax = plot.robustness_curve({"_costs $1 or $2": curve})
    np.testing.assert_array_equal(ax.lines[0].get_ydata(), curve.accuracy[[1, 2, 0]])
    assert len(ax.get_legend().get_texts()) == 2
    assert "L-infinity" in ax.get_xlabel()
    with pytest.raises(ValueError, match="same norm"):
        plot.robustness_curve({})


def test_a_table_lists_its_changes_as_text():
    X, y = loans()
    X = X.replace({"job": {"pilot": r"$\pilot$"}})
    model = table_pipeline(LogisticRegression()).fit(X, y)
    result = evasion.minimal_perturbation(model, X, mutable=["job"], target="granted")
    ax = plot.adversarial_examples(X, result, max_examples=3)
    ax.figure.canvas.draw()
    texts = [text.get_text() for text in ax.texts]
    assert texts.count("refused \N{RIGHTWARDS ARROW} granted") == 3
    assert sum(text.startswith("job: ") and text.endswith(r"\$\pilot\$") for text in texts) == 3


def test_images_show_before_after_and_the_change():
    X = np.array([[0, 0.25, 0.5, 1]])
    result = evasion.fgsm(linear_classifier([1, -1, 1, 0], -0.2), X, eps=0.25, bounds=(0, 1))
    images = plot.adversarial_examples(X, result, image_shape=(2, 2)).images
    expected = [X[0], [0, 0.5, 0.25, 1], [0.5, 1, 0, 0.5]]
    np.testing.assert_allclose([image.get_array().ravel() for image in images], expected)
    with pytest.raises(ValueError, match="not images"):
        plot.adversarial_examples(X, result, image_shape=(3, 2))


def test_a_failed_attack_says_so():
    result = evasion.fgsm(linear_classifier([3, 4], 0), [[1, 1]], eps=0.1)
    assert "no prediction" in plot.adversarial_examples([[1, 1]], result).texts[0].get_text()
