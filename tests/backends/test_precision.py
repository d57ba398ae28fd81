"""`precision=bfloat16`: which products it halves, and that it changes nothing else."""

import dataclasses
import time

import pytest
import torch
from parts import fill, learned, make_blueprint
from support import assert_same_run, plan, task, tiny, train_here

from ofenet_exp.agents.qrdqn import QRDQN
from ofenet_exp.agents.redq import REDQ
from ofenet_exp.backends.choice import build_agent
from ofenet_exp.backends.cpu import bfloat16_gain


def halved_agent(kind=REDQ, backend="autograd", halved=True, **settings):
    torch.manual_seed(0)
    blueprint = dataclasses.replace(make_blueprint(kind, **{"hidden": [64, 64], **settings}), halved=halved)
    return build_agent(blueprint, backend, pytest.fail).agent


def halved_in(module):
    return [name for name, part in module.named_modules() if vars(part).get("halved")]


def test_values_actions_and_predictions_stay_in_float32():
    agent = halved_agent(obs_size=70, action_size=40, ofenet={"layers": 1}, head="categorical")
    branches = [f"policy.extractor.{name}_branch.layers.0.0" for name in ("state", "action")]
    assert halved_in(agent) == [*branches, "policy.actor.net.0", "policy.actor.net.2", "critics", "targets"]
    assert halved_in(halved_agent(QRDQN, dueling=True, quantiles=64).target) == [
        "trunk.0",
        "advantage.0",
        "value.0",
    ]
    actor = halved_agent(
        actor="hyperspherical", actor_options={"heads": 2}, action_size=64, hidden=[64]
    ).policy.actor
    assert halved_in(actor.net.heads) == ["0.0", "1.0"]


@pytest.mark.parametrize("backend", ["auto", "autograd"])
def test_only_the_operands_of_a_hidden_product_are_rounded(backend):
    critics, fine = halved_agent(backend=backend, hidden=[2], n_critics=2).critics, 1 + 2**-10
    for weight in critics.parameters():
        weight.data.fill_(fine)
    # Five products of 1 × 1 and a whole bias, and then a last layer in float32
    assert critics(torch.full((8, 5), fine)).unique().tolist() == pytest.approx(
        [2 * (5 + fine) * fine + fine], rel=1e-6
    )


@pytest.mark.parametrize("backend", ["auto", "autograd"])
def test_gradients_are_float32s_to_a_few_percent_and_all_state_is_float32(backend):
    gradients = []
    for halved in (False, True):
        fill(agent := halved_agent(backend=backend, halved=halved, ofenet={}, utd=1, batch_size=64), 40)
        agent.update()
        weights, moments = learned(agent)
        assert {weight.dtype for weight in weights.values()} <= {torch.float32, torch.int64}
        gradients.append(
            [torch.cat([entry["exp_avg"].flatten() for entry in each.values()]) for each in moments.values()]
        )
    for plain, rounded in zip(*gradients, strict=True):
        assert 0 < (rounded - plain).norm() / plain.norm() < 0.1


@pytest.mark.parametrize(
    ("agent", "extractor"), [("xqc", "ofenet"), pytest.param("sac", "cnn", marks=pytest.mark.slow)]
)
def test_it_is_an_arm_of_its_own_and_resumes_exactly(tmp_path, agent, extractor):
    sizes = [*tiny(agent, extractor), *task(False, extractor), "agent.hidden=[64]", "train.steps=40"]
    assert "2 arms" in plan(tmp_path, *sizes, "precision=float32,bfloat16").describe()
    train_here(tmp_path, "precision=bfloat16", "train.steps=31", sizes=sizes)
    runs = (train_here(root, "precision=bfloat16", sizes=sizes) for root in (tmp_path, tmp_path / "twin"))
    assert_same_run(*runs)


@pytest.mark.parametrize(("cost", "is_noted"), [(1, False), (4, True)])
def test_the_launch_says_where_it_is_slower(monkeypatch, cost, is_noted):
    readings = iter([0, 2, 0, cost] * 7)
    monkeypatch.setattr(time, "process_time", lambda: next(readings))
    assert ("takes 2.0 times as long" in str(bfloat16_gain.note_on_bfloat16(True))) == is_noted
