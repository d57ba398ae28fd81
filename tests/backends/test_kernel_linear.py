"""Linear layers on the product kernel, against torch's own."""

import copy

import pytest
import torch
from support import assert_same_run, task, tiny, train_here, weights
from torch import nn

from ofenet_exp.backends.cpu import linear, native
from ofenet_exp.nets.ensemble import CriticEnsemble


@pytest.fixture
def products(monkeypatch):
    """The shapes of what the kernel is asked for."""
    if not native.library():
        pytest.skip("needs AVX2 and a C compiler")
    asked, product = [], linear.product
    monkeypatch.setattr(linear, "product", lambda *given: asked.append(given[2].shape) or product(*given))
    return asked


@pytest.mark.parametrize(
    "make",
    [
        lambda: nn.Sequential(nn.Linear(150, 201), nn.ELU(inplace=True), nn.Linear(201, 170)),
        lambda: CriticEnsemble(3, 150, [201, 170]),
    ],
)
def test_values_and_gradients_are_torchs(make, products):
    torch.manual_seed(0)
    plain, x = make(), torch.randn(70, 150, requires_grad=True)
    linear.use_kernel(fast := copy.deepcopy(plain))
    for network in (plain, fast):
        for parameter in network.parameters():
            parameter.data += 0.01  # some biases start at zero
    results = []
    for network in (plain, fast):
        with torch.no_grad():
            quiet = network(x)
        values = network(x)
        results.append((quiet, values, torch.autograd.grad(values.sin().mean(), [x, *network.parameters()])))
    torch.testing.assert_close(results[1], results[0], rtol=1e-4, atol=1e-5)
    assert len(products) == 8
    assert list(fast.state_dict()) == list(plain.state_dict())


def test_only_the_gradients_that_are_asked_for_are_computed(products):
    linear.use_kernel(layer := nn.Linear(200, 300))
    torch.autograd.grad(layer(x := torch.randn(64, 200, requires_grad=True)).sum(), x)
    torch.autograd.grad(layer(x.detach()).sum(), layer.weight)
    layer(x[:8])
    assert products == [(64, 300), (64, 200), (64, 300), (300, 200)]


@pytest.mark.parametrize(("agent", "extractor"), [("crossq", "cnn"), ("sql", "sale")])
def test_a_run_follows_autograds_and_resumes_exactly(tmp_path, agent, extractor, products, monkeypatch):
    monkeypatch.setattr(linear, "_LEAST_ROWS", 8)
    monkeypatch.setattr(linear, "_LEAST_MULTIPLICATIONS", 0)
    sizes = [*tiny(agent, extractor), *task(False, extractor), "train.steps=32", "optim.eps=0.1"]
    plain = train_here(tmp_path / "plain", "backend=autograd", sizes=sizes)
    assert not products
    straight = train_here(tmp_path / "straight", sizes=sizes)
    assert products
    torch.testing.assert_close(weights(straight), weights(plain), rtol=1e-3, atol=1e-4)
    assert 20 < train_here(tmp_path, sizes=sizes, stop_after=26).status()["step"] < 32
    assert_same_run(train_here(tmp_path, sizes=sizes), straight)
