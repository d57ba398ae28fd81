"""`agent.reset_every` and `agent.recency`."""

import numpy as np
import pytest
import torch
from parts import interact, learned, make_agent, make_blueprint
from support import assert_same_run, tiny, train_here, untimed_metrics

from ofenet_exp.agents.crossq import CrossQ
from ofenet_exp.agents.redq import REDQ
from ofenet_exp.agents.td3 import TD3
from ofenet_exp.buffers.recency import ages_by_recency
from ofenet_exp.buffers.ring import Ring
from ofenet_exp.runs.checkpoints import Checkpoints
from ofenet_exp.training.resets import reset_networks

KINDS = [(REDQ, {}), (TD3, {"batch_size": 8}), (CrossQ, {"batch_size": 8, "critic_hidden": [8]})]


@pytest.mark.parametrize(("stored", "recency"), [(1, 5), (4, 10), (30, 20), (7, 10**12), (5, 1), (9, 7)])
def test_each_age_has_its_weight(stored, recency):
    lots = (torch.arange(100_000, dtype=torch.float64) + 0.5) / 100_000
    ages = ages_by_recency(lots, torch.tensor(stored, dtype=torch.float64), recency)
    weights = np.maximum(0.1, 1 - np.arange(stored) / recency)
    assert (ages.bincount() / len(ages)).numpy() == pytest.approx(weights / weights.sum(), abs=1e-4)


@pytest.mark.parametrize("counts_on_device", [False, True])
def test_a_ring_that_has_wrapped_favours_its_newest_rows(counts_on_device):
    ring = Ring(torch.zeros(4, 1), counts_on_device)
    for number in range(6):
        ring.append(torch.tensor([[float(number)]]))
    torch.manual_seed(0)
    shares = ring.take(ring.draw((20_000,), recency=5)).long().flatten().bincount() / 20_000
    assert shares.tolist() == pytest.approx(np.array([0, 0, 2, 3, 4, 5]) / 14, abs=0.01)


@pytest.mark.parametrize(("kind", "settings"), KINDS)
def test_the_agent_samples_by_recency_and_its_extractor_does_not(kind, settings, monkeypatch):
    agent, asked = make_agent(kind, ofenet={}, recency=7, **settings), []
    draw = agent.buffer.draw
    monkeypatch.setattr(
        agent.buffer, "draw", lambda shape, recency: asked.append(recency) or draw(shape, recency)
    )
    interact(agent, 1)
    assert asked == [None, 7]


@pytest.mark.parametrize("backend", ["autograd", "auto"])
@pytest.mark.parametrize("own_loss", [True, False])
@pytest.mark.parametrize(("kind", "settings"), KINDS)
def test_a_reset_renews_all_that_learned_from_values(kind, settings, own_loss, backend):
    settings = {**settings, "ofenet": {"aux_loss": own_loss}, "normalize_features": True}
    agent = make_agent(kind, backend=backend if own_loss else "autograd", **settings)
    blueprint = make_blueprint(kind, **settings)
    interact(agent, 6)
    before = {name: value.clone() for name, value in agent.state_dict().items()}
    torch.manual_seed(5)
    reset_networks(agent, blueprint)
    torch.manual_seed(5)
    fresh = blueprint.build().state_dict()
    kept = ("policy.normalizer.", *["policy.extractor."] * own_loss)
    weights, moments = learned(agent)
    expected = {name: (before if name.startswith(kept) else fresh)[name] for name in fresh}
    torch.testing.assert_close(weights, expected, rtol=0, atol=0)
    assert [name for name in moments if moments[name]] == ["policy.extractor.optimizer"] * own_loss
    assert len(agent.buffer) == 6


def test_a_reset_follows_the_evaluation_at_its_step_and_resumes_exactly(tmp_path):
    sizes = [*tiny("sac", "dummy"), "agent.recency=15"]
    plain = untimed_metrics(train_here(tmp_path / "plain", sizes=sizes))
    straight = train_here(tmp_path / "straight", "agent.reset_every=30", sizes=sizes)
    rows = untimed_metrics(straight)
    assert [row for row in rows if row["step"] <= 30] == [row for row in plain if row["step"] <= 30]
    steps = Checkpoints(straight, print).load()["trainer"]["agent"]["parts"]["actor_optimizer"]["state"][0][
        "step"
    ]
    assert steps == 30  # of the 40 updates, and with no second reset at the last step
    train_here(tmp_path, "agent.reset_every=30", "train.steps=30", sizes=sizes)
    assert_same_run(train_here(tmp_path, "agent.reset_every=30", sizes=sizes), straight)
