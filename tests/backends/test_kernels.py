"""The C kernels, against float64."""

import functools
import os
import shutil

import pytest
import torch
import torch.nn.functional as F
from hypothesis import example, given, settings
from hypothesis import strategies as st
from support import TINY, assert_same_run, launch, train_here
from torch.utils._pytree import tree_leaves, tree_map

from ofenet_exp.backends.cpu import layers, native
from ofenet_exp.backends.cpu.native import kernels
from ofenet_exp.nets.gaussian import Squash
from ofenet_exp.runs.folder import find_runs

SETS = list(native.INSTRUCTION_SETS)
RUNNABLE = SETS[: SETS.index(own) + 1] if (own := native.own_instructions()) in SETS else []
pytestmark = pytest.mark.skipif(not (RUNNABLE and shutil.which("cc")), reason="needs AVX2 and a C compiler")
ACTIVATIONS = {layers.PLAIN: torch.clone, layers.RELU: F.relu, layers.ELU: F.elu, layers.TANH: torch.tanh}


@pytest.fixture(params=[pytest.param(name, marks=[pytest.mark.slow] * (name != own)) for name in RUNNABLE])
def each_build(request):
    built = native.build(request.param)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(native, "build", lambda: built)
        patch.setattr(kernels, "__dict__", {})
        yield


def inside_a_border(*shape):
    """A view of random numbers in a tensor of NaN, so that reading or writing past it shows."""
    whole = torch.full((*shape[:-2], shape[-2] + 2, shape[-1] + 3), torch.nan)
    return whole[..., 1:-1, 1:-2].normal_(), whole


@pytest.mark.usefixtures("each_build")
@settings(max_examples=150)
@given(
    sizes=st.tuples(*[st.integers(1, 70)] * 3),
    members=st.sampled_from([[0], [2, 0], [1, 1, 2]]),
    shared=st.booleans(),
    activation=st.sampled_from(list(ACTIVATIONS)),
    halved=st.booleans(),
    first=st.sampled_from([0, 0, 0.5, 1]),
    learns=st.booleans(),
)
@example((301, 700, 13), [2, 0], True, layers.RELU, False, 0, True)  # several blocks
@example((13, 1301, 700), [1], False, layers.RELU, True, 0.5, False)
def test_linear_layers_of_any_shape(sizes, members, shared, activation, halved, first, learns):
    """With `halved`, the operands are rounded to bfloat16, and nothing else is."""
    torch.manual_seed(0)
    (rows, inputs, units), count, members = sizes, len(members), torch.tensor(members)
    x, weight = inside_a_border(*[count][shared:], rows, inputs)[0], inside_a_border(3, units, inputs)[0]
    bias, y, first = torch.randn(3, units), torch.empty(count, rows, units), int(first * inputs)
    weight, last = weight.div_(inputs**0.5), max(first, inputs - rows % 3) if units > 1 else inputs

    def exact(tensor):
        return (tensor.bfloat16() if halved else tensor).double()

    kernels.linear((activation, halved, x, weight, bias, y, members))
    raw = (exact(x) @ exact(weight[members]).mT + bias[members, None]).requires_grad_()
    torch.testing.assert_close(y.double(), ACTIVATIONS[activation](raw), rtol=0, atol=2e-5)

    incoming = torch.randn_like(y) * (torch.rand(count, rows, 1) < 0.7)  # some rows do not matter
    gradient, (to_x, around_x) = incoming.clone(), inside_a_border(*x.shape)
    (to_weight, around_weight), to_bias = inside_a_border(count, units, inputs), torch.empty(count, units)
    own = (to_weight, to_bias) if learns else (None, None)
    kernels.linear_back((activation, halved, first, last, False, x, weight, y, gradient, to_x, *own, members))
    (expected,) = torch.autograd.grad(ACTIVATIONS[activation](raw), raw, incoming.double())
    torch.testing.assert_close(gradient.double(), expected, rtol=0, atol=1e-4)
    through = (exact(gradient) @ exact(weight[members])).sum_to_size(x.shape)
    through[..., :first] = through[..., last:] = 0
    torch.testing.assert_close(to_x.double(), through, rtol=0, atol=1e-4)
    if learns:
        torch.testing.assert_close(to_weight.double(), exact(gradient).mT @ exact(x), rtol=0, atol=2e-4)
        torch.testing.assert_close(to_bias, gradient.sum(1), rtol=0, atol=1e-4)
    assert [around.isnan().sum() for around in (around_x, around_weight)] == [
        around_x.numel() - to_x.numel(),
        around_weight.numel() - to_weight.numel(),
    ]


@pytest.mark.parametrize(
    ("activation", "plain"), [*ACTIVATIONS.items(), (layers.SILU, F.silu)], ids=lambda x: str(x)[:1]
)
def test_activations_and_their_slopes_over_the_whole_range(each_build, activation, plain):
    edges = [-1e9, -100, -1e-9, 1e-9, 100, 1e9, torch.nan]  # a NaN passes, so that divergence shows
    x = torch.cat([torch.linspace(-20, 20, 4000), torch.tensor(edges)])[:, None]
    layer = layers.BatchNorm() if activation == layers.SILU else layers.Linear(torch.ones(1, 1), None, False)
    layer.activation, exact = activation, x.double().requires_grad_()
    torch.testing.assert_close(layer.forward(x), plain(exact).float(), rtol=1e-6, atol=1e-20, equal_nan=True)
    (slopes,) = torch.autograd.grad(plain(exact).sum(), exact)
    found = layer.backward(torch.ones_like(x), False, layers.EVERY)[0]
    torch.testing.assert_close(found[:-1], slopes[:-1].float(), rtol=1e-5, atol=1e-6)


def assert_same_passes(layer, plain, x, *others):
    """In float64, autograd on `plain` gives the outputs and all the gradients."""
    inputs = [each.double().requires_grad_() for each in (x, *filter(torch.is_tensor, layer.parameters))]
    expected, found = plain(*inputs, *(each.double() for each in others)), layer.forward(x, *others)
    incoming = tree_map(torch.randn_like, found)
    to_x, own = layer.backward(tree_map(torch.clone, incoming), True, layers.EVERY)
    gradients = torch.autograd.grad(expected, inputs, tree_map(torch.Tensor.double, incoming))
    results = tree_leaves([found, list(filter(torch.is_tensor, tree_leaves([to_x, own])))])
    torch.testing.assert_close(
        results, tree_leaves([expected, gradients]), rtol=1e-4, atol=1e-4, check_dtype=False
    )


@pytest.mark.parametrize("width", [3, 16, 37])
def test_norms_over_rows_and_over_the_batch(each_build, width):
    torch.manual_seed(0)
    x, gain, shift = 2 * torch.randn(9, width) + 30, torch.randn(width), torch.randn(width)
    assert_same_passes(
        layers.RowNorm(layers.LAYER, 0.1, gain, shift), lambda x, *own: F.layer_norm(x, [width], *own, 0.1), x
    )
    assert_same_passes(
        layers.RowNorm(layers.ROOT_MEAN_SQUARE, 0.1, gain),
        lambda x, gain: F.rms_norm(x, [width], gain, 0.1),
        x,
    )
    mixed = (
        torch.randn(9, width) * torch.tensor([1, 1e-3, 0]).repeat(3)[:, None]
    )  # on both sides of the floor
    assert_same_passes(layers.RowNorm(layers.LENGTH, 0.1), lambda x: F.normalize(x, eps=0.1), mixed)
    assert_same_passes(
        layers.RowNorm(layers.AVERAGE, 0.1), lambda x: x / x.abs().mean(1, keepdim=True).clamp(min=0.1), mixed
    )
    for training in (True, False):
        running = [torch.randn(width), torch.rand(width), torch.tensor(0)]
        exact = [each.double() for each in running[:2]]
        layer = layers.BatchNorm(gain, shift, running, training, 0.2, 0.01)
        plain = functools.partial(F.batch_norm, training=training, momentum=0.2, eps=0.01)
        assert_same_passes(layer, lambda x, *own, exact=exact, plain=plain: plain(x, *exact, *own), x)
        torch.testing.assert_close(running, [*(each.float() for each in exact), torch.tensor(int(training))])


@pytest.mark.parametrize("actions", [1, 17])
def test_the_squashed_gaussian_within_its_bounds_and_beyond(each_build, actions):
    torch.manual_seed(0)
    output = torch.randn(60, 2 * actions) * torch.tensor([0.1, 3, 50]).repeat(20)[:, None]
    assert_same_passes(layers.Squash(-5, 2), Squash(-5, 2), output, torch.randn(60, actions))


def test_dropout_hits_each_position_at_its_rate_and_the_gradient_alike(each_build):
    torch.manual_seed(0)
    layer = layers.Drop(0.3)
    outputs = torch.stack([layer.forward(torch.ones(5, 10)) for _ in range(4000)])
    assert outputs.unique().tolist() == pytest.approx([0, 1 / 0.7])
    assert (outputs == 0).float().mean() == pytest.approx(0.3, abs=0.004)
    assert ((outputs == 0).float().mean(0) - 0.3).abs().max() < 0.03
    assert layer.backward(torch.ones(5, 10), True, layers.EVERY)[0].equal(outputs[-1])


@pytest.mark.slow
def test_the_kernel_is_built_even_where_the_cache_cannot_be_written(monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", "/dev/null")
    monkeypatch.setattr(native, "build", functools.cache(native.build.__wrapped__))
    monkeypatch.setattr(kernels, "__dict__", {})
    assert (layers.Linear(torch.ones(8, 8), None, False).forward(torch.ones(8, 8)) == 8).all()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("compiler", "cause"),
    [
        (None, "No such file or directory: 'cc'"),
        ("echo stdlib.h is missing >&2; exit 1", "stdlib.h is missing"),
    ],
)
def test_a_launch_says_why_it_has_no_kernels_and_trains_without(tmp_path, compiler, cause):
    if compiler:
        (tmp_path / "cc").write_text(f"#!/bin/sh\n{compiler}\n")
        (tmp_path / "cc").chmod(0o755)
    done = launch(tmp_path, *TINY, env={**os.environ, "XDG_CACHE_HOME": str(tmp_path), "PATH": str(tmp_path)})
    (run,) = find_runs(tmp_path)
    assert (done.returncode, run.status()["backend"]) == (0, "tuned, without kernels")
    assert cause in done.stdout
    assert cause in run.log_path.read_text()


@pytest.mark.slow
def test_a_node_without_a_compiler_finds_its_build_whatever_its_processor(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    native.build_for_other_nodes()
    monkeypatch.setenv("PATH", str(tmp_path))
    assert all(native.build.__wrapped__(instructions).library for instructions in RUNNABLE)


def test_a_run_that_began_without_kernels_resumes_exactly_where_there_are_some(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(native, "build", native.Build)
        straight = train_here(tmp_path / "straight")
        assert train_here(tmp_path, stop_after=100).status()["state"] == "interrupted"
    assert_same_run(train_here(tmp_path), straight)
    assert train_here(tmp_path / "next").status()["backend"] == "tuned"
