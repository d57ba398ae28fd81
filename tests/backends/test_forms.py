"""Fast forms within a user's code: whatever it does to a module, the result is torch's."""

import copy
import pickle

import pytest
import torch
from parts import optim_part, without_torchs_layers
from torch import nn

from ofenet_exp.backends.cpu import native
from ofenet_exp.backends.cpu.descent import KernelOptimizer
from ofenet_exp.backends.cpu.tuned import tune
from ofenet_exp.basics.errors import UsageError
from ofenet_exp.nets.ensemble import CriticEnsemble, Lesson
from ofenet_exp.nets.heads import Scalar
from ofenet_exp.nets.optimizer import Optimizer

pytestmark = pytest.mark.skipif(not native.build().library, reason="needs AVX2 and a C compiler")


def network():
    return nn.Sequential(nn.Linear(4, 6), nn.LayerNorm(6), nn.ELU(), nn.Linear(6, 4), nn.Tanh())


def assert_as_torch(use, make=network):
    results = []
    for prepare in (lambda net: None, tune):
        torch.manual_seed(0)
        prepare(net := make())
        loss = use(net, x := torch.randn(5, 4, requires_grad=True)).square().sum()
        wanted = [x, *(weight for weight in net.parameters() if weight.requires_grad)]
        results.append((loss, torch.autograd.grad(loss, wanted, materialize_grads=True), net.state_dict()))
    torch.testing.assert_close(*results, rtol=1e-4, atol=1e-5)


def test_a_users_chain_of_known_layers_is_fast_and_keeps_its_types():
    tune(net := network())
    with without_torchs_layers():
        for each in (net, copy.deepcopy(net), pickle.loads(pickle.dumps(net))):
            assert each(torch.ones(2, 4)).grad_fn.name() == "ByHandBackward"
    assert [type(net), type(net[0])] == [nn.Sequential, nn.Linear]


def slope(net, x):
    return torch.autograd.grad(net(net(x)).sum(), x, create_graph=True)[0]


def after(change):
    def use(net, x):
        net(x)
        change(net)
        return net(x)

    return use


USES = {
    "twice": lambda net, x: net(net(x)) + net(2 * x),
    "second derivative": slope,
    "three axes": lambda net, x: net(x.expand(2, 5, 4)),
    "one axis": lambda net, x: net(x[0]),
    "transposed": lambda net, x: net(x.T.contiguous().T),
    "one row repeated": lambda net, x: net(x[:1].expand(9, 4)),
    "no rows": lambda net, x: net(x[:0]),
    "float64": lambda net, x: net.double()(x.double()),
    "a slice of it": lambda net, x: net[:3](x),
    "vmap": lambda net, x: torch.vmap(net)(x[:, None]),
    "forward hook": after(lambda net: net[2].register_forward_hook(lambda module, x, y: 2 * y)),
    "backward hook": after(lambda net: net[3].register_full_backward_hook(lambda module, x, y: (2 * x[0],))),
    "gradient hook": after(lambda net: net[0].weight.register_hook(torch.sign)),
    "other alpha": after(lambda net: setattr(net[2], "alpha", 2.0)),
    "other eps": after(lambda net: setattr(net[1], "eps", 0.5)),
    "own forward": after(lambda net: setattr(net[3], "forward", lambda x: x[:, :4])),
    "new layer": after(lambda net: net.__setitem__(2, nn.Softplus())),
    "new data": after(lambda net: setattr(net[0].weight, "data", torch.randn(4, 6).T)),
    "spectral norm": after(lambda net: nn.utils.parametrizations.spectral_norm(net[0])),
    "frozen": after(lambda net: net[0].requires_grad_(False)),
}


@pytest.mark.parametrize("use", USES.values(), ids=USES)
def test_what_a_user_does_is_never_ignored(use):
    assert_as_torch(use)


@pytest.mark.parametrize(
    "layer",
    [
        lambda: nn.BatchNorm1d(4, momentum=None),
        lambda: nn.BatchNorm1d(4, affine=False),
        lambda: nn.BatchNorm1d(4, track_running_stats=False).eval(),
        lambda: nn.LayerNorm([5, 4]),
        lambda: nn.LayerNorm(4, bias=False),
        lambda: nn.RMSNorm(4),
        nn.SiLU,
    ],
)
def test_torchs_other_settings(layer):
    assert_as_torch(nn.Module.__call__, lambda: nn.Sequential(nn.Linear(4, 4), layer(), nn.ReLU()))


def test_a_setting_that_the_form_does_not_know_turns_it_off():
    plain, varied = (CriticEnsemble(2, 4, [3]) for _ in range(2))
    varied.activation = "gelu"
    tune(nn.ModuleList([plain, varied]))
    assert ["forward" in vars(each) for each in (plain, varied)] == [True, False]


@pytest.mark.parametrize("members", [None, slice(1), torch.tensor([2, 0, 1]), torch.tensor([-1, 2])])
def test_some_of_an_ensembles_members(members):
    assert_as_torch(
        lambda critics, x: critics(x, members), lambda: CriticEnsemble(3, 4, [5], layer_norm=True)
    )


def test_what_cannot_be_right_is_refused():
    tune(net := nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4)))
    with pytest.raises(RuntimeError, match="a layer for 4 entries was given 5"):
        net(torch.ones(3, 5))
    with pytest.raises(UsageError, match="backend=autograd"):
        slope(net, torch.randn(3, 4, requires_grad=True))
    stale = net(torch.randn(3, 4)).sum()
    KernelOptimizer(*optim_part({}), net.parameters()).minimize(net(torch.randn(3, 4)).sum())
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        stale.backward()


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"kind": torch.optim.AdamW, "weight_decay": 0.5},
        {"kind": torch.optim.RMSprop, "weight_decay": 0.5},
    ],
)
def test_the_optimiser_skips_unused_weights_clips_and_hands_over_as_torchs_would(options):
    results = []
    for kind in (Optimizer, KernelOptimizer):
        torch.manual_seed(0)
        weights = [nn.Parameter(torch.randn(3, 7)) for _ in range(2)]
        optimizer = kind(*optim_part({"lr": 0.1, **options}), weights)
        for step in range(6):
            weights[0].data = weights[0].data.T.contiguous().T if step == 4 else 0.9 * weights[0].data
            loss = sum(weight.sin().sum() for weight in weights[: 1 + step % 2])
            optimizer.minimize(loss, max_norm=4.0, lr_share=0.5)
            assert getattr(optimizer, "uses_kernel", step < 4) == (step < 4)
        results.append((weights, optimizer.state_dict()["state"]))
    torch.testing.assert_close(*results)


@pytest.mark.parametrize("is_own", [False, True])
def test_only_the_exact_built_in_loss_is_fused(is_own):
    head = type("Doubled", (Scalar,), {"loss": lambda *given: 2 * Scalar.loss(*given)}) if is_own else Scalar
    tune(critics := CriticEnsemble(2, 4, [3]))
    lesson, x = Lesson(head(), KernelOptimizer(*optim_part({}), critics.parameters())), torch.randn(5, 4)
    expected = (1 + is_own) * (critics(x) - 1).square().mean().item()
    assert critics.fit(x, torch.ones(5), lesson).item() == pytest.approx(expected)
    assert (critics.weights[0].grad is not None) == is_own


@pytest.mark.parametrize("varying", ["100", "010", "001", "110", "011", "101"])
@pytest.mark.parametrize("axis", [0, 1, -1])
def test_the_gradient_reaches_every_joined_part_that_learns(varying, axis):
    results = []
    for kind, prepare in ((Optimizer, lambda net: None), (KernelOptimizer, tune)):
        torch.manual_seed(0)
        prepare(net := nn.Sequential(nn.Linear(6, 5), nn.Tanh()))
        parts = [torch.randn((size, 6) if axis == 0 else (6, size)) for size in (1, 2, 3)]
        learning = [part.requires_grad_() for part, flag in zip(parts, varying, strict=True) if flag == "1"]
        kind(*optim_part({}), learning).minimize(net(torch.cat(parts, axis)).square().sum())
        results.append([part.grad for part in learning])
    torch.testing.assert_close(*results)
