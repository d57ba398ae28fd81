"""The defaults suit a task in any units, or the launch says what to set."""

import numpy as np
import pytest
import torch
from gymnasium import spaces
from support import plan, train_here

from ofenet_exp import load_policy
from ofenet_exp.agents.dqn.atoms import ReturnRange
from ofenet_exp.basics.errors import UsageError
from ofenet_exp.envs.codec import Codec
from ofenet_exp.interfaces import Transition
from ofenet_exp.nets.normalizer import Normalizer

BASE = "device=cpu env=gym env.isolation=none extractor=dummy agent.hidden=[16] agent.batch_size=16"
BASE += " agent.gamma=0.5 optim.lr=5e-3 train.random_steps=40 train.eval_episodes=1"
DQN = f"{BASE} agent=dqn agent.train_every=1 agent.target_every=40 agent.epsilon_steps=200 train.steps=400"
PPO = f"{BASE} agent=ppo agent.rollout_steps=80 agent.epochs=4 train.steps=600"


def quiz(words, name="Quiz"):
    return [f"env.id=telling_tasks:{name}-v0", *words.split()]


def score(root, words, name="Quiz"):
    return train_here(root, *quiz(words, name), sizes=[]).status()["return"]


@pytest.mark.parametrize(
    "words", [f"{PPO} env.kwargs.swing=1e-7", f"{DQN} agent.normalize_features=true env.kwargs.swing=1e-11"]
)
def test_a_normaliser_suits_tiny_readings(tmp_path, words):
    assert score(tmp_path, words) == 20


def test_a_constant_stays_near_zero_and_a_stored_normaliser_keeps_its_floor():
    normalizer = Normalizer(2)
    for _ in range(3):
        normalizer.update(torch.tensor([[1234.567, 1e-7], [1234.567, -1e-7]]).repeat(333, 1))
    reading = torch.tensor([1234.567, 1e-7])
    assert normalizer(reading).tolist() == [pytest.approx(0, abs=0.3), pytest.approx(1)]
    normalizer.load_state_dict({k: v for k, v in normalizer.state_dict().items() if k != "floor"})
    assert normalizer(reading)[1].item() == pytest.approx(1e-3)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (
            "offset=1.7e9 env.kwargs.swing=30 agent.normalize_features=true",
            r"observation\[1\] is about 1.7e\+09",
        ),
        ("offset=1 env.kwargs.swing=1e-9 agent.normalize_features=true", "float32 cannot hold. Subtract"),
        ("swing=1e-7", "stay below 1e-07.* Add agent.normalize_features=true"),
        ("swing=1e8", r"observation\[1\] reaches 1e\+08.* Add agent.normalize_features=true"),
    ],
)
def test_readings_that_a_network_could_not_tell_apart_are_refused(tmp_path, words, message):
    with pytest.raises(UsageError, match=message):
        plan(tmp_path, *quiz(f"{DQN} env.kwargs.{words}"))


@pytest.mark.parametrize("words", ["swing=1e8 agent.normalize_features=false", "offset=20000.1"])
def test_other_readings_are_taken_as_they_are(tmp_path, words):
    assert len(plan(tmp_path, *quiz(f"{DQN} env.kwargs.{words}")).pending) == 1


@pytest.mark.parametrize(("fee", "prize"), [(200, 200), (-3e-3, 1e-3)])
def test_c51_finds_the_range_of_the_returns(tmp_path, fee, prize):
    words = f"{DQN} agent=c51 env.kwargs.fee={fee} env.kwargs.prize={prize}"
    assert score(tmp_path, words) == pytest.approx(20 * (fee + prize))


def test_the_range_is_the_next_power_of_two_beyond_the_discounted_sums():
    found, fixed_low = ReturnRange(1, 0.5, None, None), ReturnRange(1, 0.5, -1.0, None)
    assert found.atoms(3).tolist() == [0, 0.5, 1]
    for reward, terminated in ((4, False), (4, False), (4, True), (-1, False)):  # the sums: 8, 12, 14 and −2
        for each in (found, fixed_low):
            each.observe(Transition(0, 0, np.float32([reward]), 0, np.array([terminated]), 0, 0), 2.0)
    assert (found.atoms(3).tolist(), fixed_low.atoms(2).tolist()) == ([-4, 14, 32], [-1, 32])


def test_the_range_holds_a_prize_that_follows_a_greater_cost():
    found = ReturnRange(1, 1.0, None, None)
    for reward in (-50, 20):
        found.observe(Transition(0, 0, np.float32([reward]), 0, np.array([reward > 0]), 0, 0), 1.0)
    assert found.atoms(2).tolist() == [-64, 32]


def test_a_reading_that_changes_only_between_episodes_is_judged_too(tmp_path):
    with pytest.raises(UsageError, match="float32 cannot hold"):
        plan(tmp_path, *quiz(f"{DQN} agent.normalize_features=true", "Dated"))


def test_pixels_are_scaled_by_their_bound(tmp_path):
    words = f"{DQN} extractor=cnn extractor.frame_stack=1 env.kwargs.shape=[5,5,9]"
    run = train_here(tmp_path, *quiz(words, "Planes"), sizes=[])
    assert run.status()["return"] == 20
    assert load_policy(run.path).codec.spaces.image == (9, 5, 5)


def picture(*shape, bound=255):
    return spaces.Box(0, bound, shape, np.uint8)


def read(observations, channels="auto"):
    return Codec.of(observations, spaces.Discrete(2), frames=1, channels=channels)


@pytest.mark.parametrize(
    ("shape", "channels", "image"),
    [
        ((6, 6, 12), "auto", (12, 6, 6)),
        ((12, 6, 6), "auto", (12, 6, 6)),
        ((21, 16, 3), "auto", (3, 21, 16)),
        ((3, 21, 16), "auto", (3, 21, 16)),
        ((6, 7, 12), "last", (12, 6, 7)),
        ((12, 7, 6), "first", (12, 7, 6)),
        ((6, 7, 12), "auto", None),
        ((8, 8, 8), "auto", None),
    ],
)
def test_the_channels_are_where_the_shape_or_the_user_says(shape, channels, image):
    if image:
        assert read(picture(*shape), channels).spaces.image == image
    else:
        with pytest.raises(UsageError, match=r"extractor\.channels=first"):
            read(picture(*shape), channels)


def test_each_image_has_its_own_bound():
    both = spaces.Dict({"camera": picture(5, 5, 3), "walls": picture(5, 5, bound=1)})
    assert read(both).spaces.brightest == (255, 255, 255, 1)


def test_a_value_outside_a_discrete_space_is_named(tmp_path):
    with pytest.raises(UsageError, match=r"observation -1 lies outside its space, Discrete\(3\)"):
        score(tmp_path, DQN, "Lanes")


@pytest.mark.parametrize(
    ("space", "value"),
    [
        (spaces.MultiDiscrete([2, 2]), [2, 0]),
        (spaces.Dict({"lane": spaces.Discrete(3, start=1)}), {"lane": 0}),
        (spaces.Discrete(3), 1.5),
        (picture(5, 5), np.full((5, 5), 0.5)),
    ],
)
def test_no_observation_is_taken_for_another(space, value):
    with pytest.raises(UsageError, match="its space"):
        Codec.of(space, spaces.Discrete(2), frames=isinstance(space, spaces.Box)).flatten(value)
