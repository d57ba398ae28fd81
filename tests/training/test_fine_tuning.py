"""`agent.pretrained`."""

import contextlib
import shutil

import numpy as np
import pytest
import torch
from support import assert_same_run, plan, relaunched, task, tiny, train_here, weights

from ofenet_exp.basics.errors import UsageError
from ofenet_exp.runs.checkpoints import Checkpoints
from ofenet_exp.sweep.reproduce import Reproduction
from ofenet_exp.training.pretrained_agent import start_from
from ofenet_exp.training.trainer import Trainer

SAC = [word for word in tiny("sac", "ofenet") if "pretrain_steps" not in word]


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return train_here(tmp_path_factory.mktemp("source"), "extractor.pretrain_steps=5", sizes=SAC)


def started(tmp_path, path, *words):
    """The weights with which a run would begin, and its notes."""
    config = plan(tmp_path, *words, f"agent.pretrained='{path}'", "seed=7").shared
    with contextlib.closing(Trainer(config, torch.device("cpu"), 99, pytest.fail)) as trainer:
        start_from(trainer.agent, config["agent"]["pretrained"], tmp_path / "copy.safetensors")
    return trainer.agent.state_dict(), config["origin"].get("notes", [])


def under(prefix, state):
    return {name.removeprefix(prefix): w for name, w in state.items() if name.startswith(prefix)}


def test_a_warm_up_plays_the_policy_and_leaves_every_network_as_it_was(tmp_path, source):
    words = [f"agent.pretrained='{source.path}'", "env.kwargs.g=12", "train.steps=20", "seed=1"]
    run = train_here(tmp_path, *words, sizes=SAC)
    torch.testing.assert_close(weights(run), weights(source), rtol=0, atol=0)
    plain = train_here(tmp_path, *words[1:], "extractor.pretrain_steps=0", sizes=SAC)
    played, random = (
        Checkpoints(r, print).load()["trainer"]["envs"]["episodes"][0]["actions"] for r in (run, plain)
    )
    assert played.shape == random.shape and not np.isclose(played, random).any()
    assert (
        plan(tmp_path, *SAC, *words, "extractor.pretrain_steps=3").shared["extractor"]["pretrain_steps"] == 3
    )


@pytest.mark.parametrize(
    ("agent", "extractor", "copies"),
    [
        ("td7", "sale", {"target_actor.": "policy.actor.", "assessment.playing.": "policy."}),
        ("dqn", "dummy", {"target.": "policy.network."}),
        ("ppo", "dummy", {}),
    ],
)
def test_a_pruned_run_gives_all_that_it_learned_and_a_file_its_policy(tmp_path, agent, extractor, copies):
    words = [
        *tiny(agent, extractor),
        *task(agent == "dqn", extractor),
        *["agent.checkpoints=true"] * (agent == "td7"),
    ]
    trained = weights(run := train_here(tmp_path, sizes=words))
    run.prune()
    state, notes = started(tmp_path, run.path, *words, "env.num_envs=3")
    learned = {name: w for name, w in trained.items() if not name.startswith(("assessment.", "running_"))}
    torch.testing.assert_close({name: state[name] for name in learned}, learned, rtol=0, atol=0)
    assert notes == [] and not state.get("assessment.updates")
    state, notes = started(tmp_path, run.policy_path, *words)
    assert notes == ["agent.pretrained gives only the policy, since its critics are not in a policy file."]
    for copy, original in copies.items():
        torch.testing.assert_close(under(copy, state), under(original, state), rtol=0, atol=0)


def test_another_agent_takes_the_policy_alone(tmp_path, source):
    state, notes = started(tmp_path, source.path, *SAC, "agent=rlpd")
    torch.testing.assert_close(under("policy.", state), under("policy.", weights(source)), rtol=0, atol=0)
    assert state["log_alpha"] == 0 and notes[0].endswith("its critics are not this agent's.")


@pytest.mark.parametrize(
    ("word", "message"),
    [
        ("agent.hidden=[8,9]", r"its policy has hidden=\[8, 8\], and this one has \[8, 9\]"),
        ("agent=td3", "its actor.* is absent, and here it is"),
        ("agent.normalize_features=true", r"its policy has normalized=\(\)"),
        ("agent.log_std_bound=tanh", "log_std_bound=clip"),
        ("extractor.activation=relu", "extractor.activation=silu"),
        ("env.id=MountainCarContinuous-v0", "it was trained on Pendulum-v1, with the spaces"),
        ("extractor.pretrained=other", "brings its own extractor"),
        ("agent.pretrained=nowhere", "agent.pretrained=nowhere: There is no"),
    ],
)
def test_networks_that_do_not_fit_are_refused(tmp_path, source, word, message):
    with pytest.raises(UsageError, match=message):
        plan(tmp_path, *SAC, f"agent.pretrained='{source.path}'", word)


def test_a_run_is_known_by_the_weights_and_then_needs_no_source(tmp_path, source):
    copy = tmp_path / "copy" / source.arm / "seed0"
    shutil.copytree(source.path, copy)
    assert (
        len(plan(tmp_path, *SAC, f"agent.pretrained='{source.path}','{copy}','{source.policy_path}'").runs)
        == 2
    )
    straight = train_here(tmp_path / "straight", f"agent.pretrained='{copy}'", sizes=SAC)
    run = train_here(tmp_path, f"agent.pretrained='{copy}'", "train.steps=30", sizes=SAC)
    assert_same_run(train_here(tmp_path, f"agent.pretrained='{copy}'", sizes=SAC), straight)
    shutil.rmtree(copy)
    assert relaunched(run, "train.steps=70").action == "extended"
    kept = Reproduction(run, tmp_path / "again")
    link = kept._settings(kept.stages[0])["agent"]["pretrained"]
    with contextlib.closing(Trainer(run.config(), torch.device("cpu"), 99, pytest.fail)) as trainer:
        start_from(trainer.agent, link, tmp_path / "copy.safetensors")
        torch.testing.assert_close(trainer.agent.state_dict(), weights(source), rtol=0, atol=0)
        with pytest.raises(UsageError, match="has changed since this run was launched"):
            start_from(trainer.agent, link | {"path": run.path}, tmp_path / "copy.safetensors")


def test_a_fixed_temperature_stays_as_typed(tmp_path, source):
    state, notes = started(tmp_path, source.path, *SAC, "agent.learn_alpha=false", "agent.alpha=0.2")
    assert (state["log_alpha"].exp().item(), notes) == (pytest.approx(0.2), [])


def test_critics_over_other_atoms_are_not_taken(tmp_path):
    run = train_here(tmp_path, "train.steps=22", sizes=(words := tiny("xqc", "dummy")))
    state, notes = started(tmp_path, run.path, *words, "agent.head_options.bound=50")
    assert state["value_head.support"].max() == 50
    assert notes[0].endswith("its critics are not this agent's.")


@pytest.mark.parametrize("key", ["pretrained", "prior_data"])
def test_an_older_checkpoint_does_not_stand_in_for_a_damaged_one(tmp_path, source, key):
    copy = shutil.copytree(source.path, tmp_path / "copy" / source.arm / "seed0")
    *older, newest = sorted(copy.glob("checkpoints/*.safetensors"))
    newest.write_bytes(newest.read_bytes()[:200])
    assert older
    with pytest.raises(UsageError, match="its newest checkpoint is damaged"):
        plan(tmp_path, *SAC, f"agent.{key}='{copy}'")


def test_data_that_passed_through_other_wrappers_gets_a_note(tmp_path, source):
    words = f"agent.prior_data='{source.path}'", "env.wrappers=[gymnasium.wrappers.FlattenObservation]"
    (note,) = plan(tmp_path, *SAC, *words).shared["origin"]["notes"]
    assert note.startswith("agent.prior_data has passed through env.wrappers=[], and this run has")
