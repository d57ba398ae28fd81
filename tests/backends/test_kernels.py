"""The C kernels, against float64."""

import os
import shutil

import numpy as np
import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st
from support import TINY, assert_same_run, launch, train_here

from ofenet_exp.backends.cpu import native
from ofenet_exp.backends.cpu.activation import Values, make_activation
from ofenet_exp.backends.cpu.elu import make_elu
from ofenet_exp.backends.cpu.products import ADD, GATE, RELU, STORE, product
from ofenet_exp.runs.folder import find_runs

RUNNABLE = {"AVX2": ["AVX2"], "AVX512": ["AVX2", "AVX512"]}.get(torch.backends.cpu.get_cpu_capability(), [])
needs_kernels = pytest.mark.skipif(
    not (RUNNABLE and shutil.which("cc")), reason="needs AVX2 and a C compiler"
)


@pytest.fixture(params=[*RUNNABLE, "without kernels"])
def each_build(request):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(native, "library", lambda: native.build(request.param).library)
        yield


def inside_a_border(generator, shape, transposed=False):
    """A view of random numbers in an array of NaN, so that reading or writing past it shows."""
    stack, rows, columns = shape
    rows, columns = (columns, rows) if transposed else (rows, columns)
    whole = np.full((stack, rows + 2, columns + 3), np.nan, np.float32)
    view = whole[:, 1:-1, 1:-2]
    view[:] = generator.normal(size=view.shape)
    return view.mT if transposed else view, whole


@pytest.mark.usefixtures("each_build")
@settings(max_examples=400)
@given(
    sizes=st.tuples(*[st.integers(0, 70)] * 3),
    stacks=st.sampled_from([(1, 1), (3, 1), (1, 3), (2, 2)]),
    transposed=st.tuples(st.booleans(), st.booleans()),
    finish=st.sampled_from([STORE, ADD, RELU, GATE]),
)
@example(sizes=(13, 700, 300), stacks=(1, 1), transposed=(False, True), finish=ADD)  # several blocks
@example(sizes=(7, 4608, 35), stacks=(1, 1), transposed=(True, False), finish=GATE)  # the deepest
@example(sizes=(7, 4609, 35), stacks=(1, 1), transposed=(True, False), finish=GATE)  # left to BLAS
def test_products_of_any_shape_and_layout(sizes, stacks, transposed, finish):
    generator, (rows, depth, columns) = np.random.default_rng(0), sizes
    a, _ = inside_a_border(generator, (stacks[0], rows, depth), transposed[0])
    b, _ = inside_a_border(generator, (stacks[1], depth, columns), transposed[1])
    (out, whole), (gate, _) = (inside_a_border(generator, (max(stacks), rows, columns)) for _ in range(2))
    exact = a.astype(float) @ b.astype(float)
    expected = {STORE: exact, ADD: exact + out, RELU: np.maximum(exact, 0), GATE: exact * (gate > 0)}[finish]
    product(a, b, out, finish, gate)
    np.testing.assert_allclose(out, expected, atol=1e-5 + 3e-7 * depth)
    assert np.isnan(whole).sum() == whole.size - out.size


def test_a_nan_passes_the_relu_so_that_divergence_shows(each_build):
    a, b = np.ones((6, 2), "f"), np.full((2, 16), np.nan, "f")
    assert np.isnan(product(a, b, np.zeros((6, 16), "f"), RELU)).all()


def test_silu_and_its_slope_over_the_whole_range(each_build):
    x = torch.cat([torch.linspace(-20, 20, 4001), torch.tensor([-1e9, -100, 100, 1e9, torch.nan])])[
        None, None
    ]
    values = Values(x, torch.empty_like(x), torch.empty_like(x), torch.ones_like(x))
    activation = make_activation(values, silu=True, norm=None)
    activation.forward(), activation.backward()
    exact = x.double().requires_grad_()
    (y := torch.nn.functional.silu(exact)).sum().backward()
    torch.testing.assert_close(values.output, y.float(), rtol=1e-6, atol=1e-9, equal_nan=True)
    torch.testing.assert_close(values.raw_gradient, exact.grad.float(), rtol=1e-5, atol=1e-6, equal_nan=True)


def test_elu_and_its_slope_over_the_whole_range(each_build):
    edges = [-torch.inf, -1e9, -100, -1e-9, 1e-9, 100, 1e9, torch.inf, torch.nan]
    x = torch.cat([torch.linspace(-20, 20, 4001), torch.tensor(edges)])
    units, gradient = x.clone(), torch.ones_like(x)
    elu = make_elu(units, gradient)
    elu.forward(), elu.backward()
    exact = x.double()
    torch.testing.assert_close(
        units, x.where(x > 0, exact.expm1()).float(), rtol=1e-6, atol=0, equal_nan=True
    )
    torch.testing.assert_close(gradient, exact.clamp(max=0).exp().float(), rtol=0, atol=3e-7, equal_nan=True)


@pytest.mark.slow
@needs_kernels
def test_the_kernel_is_built_even_where_the_cache_cannot_be_written(monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", "/dev/null")
    a, out = np.ones((8, 8), "f"), np.zeros((8, 8), "f")
    assert native.build.__wrapped__().library.product(a, a, out, out, STORE) == 1
    assert (out == 8).all()


@pytest.mark.slow
@needs_kernels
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
@needs_kernels
def test_a_node_without_a_compiler_finds_its_build_whatever_its_processor(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    native.build_for_other_nodes()
    monkeypatch.setenv("PATH", str(tmp_path))
    assert all(native.build.__wrapped__(instructions).library for instructions in ("AVX2", "AVX512"))


@needs_kernels
def test_a_run_that_began_without_kernels_resumes_exactly_where_there_are_some(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(native, "build", native.Build)
        straight = train_here(tmp_path / "straight")
        assert train_here(tmp_path, stop_after=100).status()["state"] == "interrupted"
    assert_same_run(train_here(tmp_path), straight)
    assert train_here(tmp_path / "next").status()["backend"] == "tuned"
