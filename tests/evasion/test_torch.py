import numpy as np
import pytest

from fastml.evasion import TorchModel, fgsm, minimal_perturbation, shift_prediction
from tests.evasion.models import blobs

torch = pytest.importorskip("torch")


def dot_product():
    module = torch.nn.Linear(2, 1, bias=False)
    module.weight.data = torch.tensor([[3.0, 4.0]])
    return module


def test_fgsm_follows_autograd_and_leaves_the_module_alone():
    torch.manual_seed(0)
    nn, (X, y) = torch.nn, blobs()
    module = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Dropout(0.5), nn.Linear(8, 3))
    with torch.no_grad():
        result = fgsm(TorchModel(module), X, y, eps=0.1)
    assert module.training
    assert all(parameter.grad is None for parameter in module.parameters())
    rows = torch.tensor(X, dtype=torch.float32, requires_grad=True)
    nn.functional.cross_entropy(module.eval()(rows), torch.tensor(y)).backward()
    np.testing.assert_allclose(result.X, X + 0.1 * np.sign(rows.grad.numpy().astype(float)))


def test_one_logit_stands_for_two_named_classes():
    model = TorchModel(dot_product(), classes=["no", "yes"])
    result = minimal_perturbation(model, [[1.0, 1.0]], norm=2, target="no")
    assert result.predictions.tolist() == ["no"]
    np.testing.assert_allclose(result.distance, 7 / 5, rtol=1e-3)


def test_regressor():
    result = shift_prediction(TorchModel(dot_product(), regressor=True), [[1, 1]], eps=0.5, norm=2)
    np.testing.assert_allclose(abs(result.shift), 2.5, rtol=1e-6)
