import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from report_inputs import make_config

from ofenet_exp.runs.identity import arm_hash
from ofenet_exp.runs.naming import Arm, name_arms, name_tasks

LAYERS = "extractor.layers"
CASES = {
    "a lone arm": [({}, "agent=redq extractor=ofenet")],
    "one group": [({}, "extractor=ofenet"), ({"extractor": "dummy"}, "extractor=dummy")],
    "a key of one choice": [
        ({"typed": {LAYERS: 2}}, f"extractor=ofenet {LAYERS}=2"),
        ({"typed": {LAYERS: 4}}, f"extractor=ofenet {LAYERS}=4"),
        ({"extractor": "dummy"}, "extractor=dummy"),
    ],
    "typed but shared": [
        ({"typed": {"agent.utd": 1}}, "agent=redq"),
        ({"typed": {"agent.utd": 1}, "agent": "sac"}, "agent=sac"),
    ],
    "a follower of a typed key": [
        ({"typed": {"optim.lr": 0.1}, "untyped": {"extractor.lr": 0.1}}, "optim.lr=0.1"),
        ({"untyped": {"extractor.lr": 0.0003}}, "optim.lr=0.0003"),
    ],
    "an edited file": [({}, "agent.utd=20"), ({"untyped": {"agent.utd": 5}}, "agent.utd=5")],
    "an added key": [({}, "default"), ({"typed": {"trial": 5}}, "trial=5")],
    "each environment's own size": [
        ({}, "extractor=ofenet"),
        ({"env": "Ant", "untyped": {LAYERS: 8}}, "extractor=ofenet"),
        ({"env": "Ant", "extractor": "dummy"}, "extractor=dummy"),
    ],
    "own sizes beside a typed one": [
        ({}, f"{LAYERS}=default"),
        ({"env": "Ant", "untyped": {LAYERS: 8}}, f"{LAYERS}=default"),
        ({"typed": {LAYERS: 2}}, f"{LAYERS}=2"),
        ({"env": "Ant", "typed": {LAYERS: 2}}, f"{LAYERS}=2"),
    ],
}


@pytest.mark.parametrize("case", CASES)
def test_an_arm_is_named_by_what_sets_it_apart(case):
    arms = {place: Arm.of(make_config(**config)) for place, (config, _) in enumerate(CASES[case])}
    assert list(name_arms(arms).values()) == [name for _, name in CASES[case]]


SETTINGS = st.dictionaries(st.sampled_from(["agent.utd", "optim.lr"]), st.integers(1, 3))
CONFIGS = st.builds(
    make_config,
    env=st.sampled_from(["Ant", "Hopper"]),
    agent=st.sampled_from(["redq", "sac"]),
    extractor=st.sampled_from(["ofenet", "dummy"]),
    typed=SETTINGS,
    untyped=SETTINGS,
)


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(st.lists(CONFIGS, min_size=2, max_size=8))
def test_different_arms_of_one_environment_never_share_a_name(configs):
    arms = {arm_hash(config): Arm.of(config) for config in configs}
    assert len({(arms[key].env, name) for key, name in name_arms(arms).items()}) == len(arms)


def test_an_argument_with_the_name_of_a_setting_is_another_task():
    arms = {
        key: Arm.of(make_config(typed={key: 2})) for key in ("env.action_repeat", "env.kwargs.action_repeat")
    }
    assert list(name_tasks(arms).values()) == [
        "Pendulum-v1 action_repeat=2",
        "Pendulum-v1 kwargs.action_repeat=2",
    ]
