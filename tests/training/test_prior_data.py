"""`agent.prior_data`, and the datasets of `ofenet export --data`."""

import contextlib
import json
import shutil
import tracemalloc

import gymnasium as gym
import minari
import numpy as np
import pytest
import torch
from support import assert_same_run, plan, relaunched, task, tiny, train_here, untimed_metrics

from ofenet_exp import load_policy
from ofenet_exp.basics.errors import UsageError
from ofenet_exp.envs.episodes import Stream, derive_seed
from ofenet_exp.runs.checkpoints import Checkpoints
from ofenet_exp.runs.naming import Arm, name_arms
from ofenet_exp.training.data import steps
from ofenet_exp.training.data.export import export_dataset
from ofenet_exp.training.pretrained_agent import start_from
from ofenet_exp.training.trainer import Trainer

DRIFT = [
    "env=gym",
    "env.id=toy_envs:Drift-v0",
    "env.isolation=none",
]  # its actions are from [2, -10] to [4, 0]
SAC = [*tiny("sac", "dummy"), *DRIFT]


def five_steps():
    """Episodes that terminate, run out of time, and are cut off."""
    obs = np.array([[0, 1], [1, 2], [5, 5], [6, 6], [9, 0]], np.float32)
    return {
        "observations": obs,
        "actions": np.array([[2, 0], [3, -5], [4, -10], [3.5, -2.5], [2, -10]]),
        "rewards": np.array([1.0, 2, 4, 8, 16]),
        "next_observations": obs + 1,
        "terminals": np.array([0, 1, 0, 0, 0], bool),
        "timeouts": np.array([0, 0, 0, 1, 0], bool),
    }


def saved(folder, name="data.npz", save=np.savez, **changes):
    save(folder / name, **{key: v for key, v in (five_steps() | changes).items() if v is not None})
    return f"agent.prior_data='{folder / name}'"


@contextlib.contextmanager
def agent_for(tmp_path, *words):
    config = plan(tmp_path, *words).shared
    with contextlib.closing(Trainer(config, torch.device("cpu"), 99, pytest.fail)) as trainer:
        yield trainer.agent, trainer


def digest(tmp_path, *words):
    return plan(tmp_path, *words).shared["agent"]["prior_data"]["digest"]


@pytest.mark.parametrize("numbers_at_once", [1, 1000])
def test_the_steps_arrive_in_the_networks_units_and_end_where_their_episodes_do(
    tmp_path, monkeypatch, numbers_at_once
):
    monkeypatch.setattr(steps, "_NUMBERS_AT_ONCE", numbers_at_once)
    with agent_for(tmp_path, *SAC, saved(tmp_path), "env.train_wrappers=[goal_tasks.Tripled]") as (agent, _):
        batch = agent.buffer.prior.gather(torch.arange(5), gamma=0.5, n_step=3)
    assert batch.action.tolist() == [[-1, 1], [0, 0], [1, -1], [0.5, 0.5], [-1, -1]]
    assert batch.reward.tolist() == [3 * (1 + 2 / 2), 3 * 2, 3 * (4 + 8 / 2), 3 * 8, 3 * 16]
    assert batch.discount.tolist() == [0, 0, 0.25, 0.5, 0.5]
    assert batch.next_obs.tolist() == [[2, 3], [2, 3], [7, 7], [7, 7], [10, 1]]
    assert len(agent.buffer) == 0


@pytest.mark.parametrize(("share", "rows"), [("null", 4), (0.25, 2), (0.01, 1), (1, 8)])
def test_the_batch_of_each_update_has_the_share(tmp_path, share, rows):
    words = [*tiny("rlpd", "ofenet"), *DRIFT, saved(tmp_path), f"agent.prior_share={share}"]
    with agent_for(tmp_path, *words) as (agent, trainer):
        trainer.interact(learning=False)
        assert (agent.sample(3 * 8).reward.view(3, 8) > 0).sum(1).tolist() == [
            rows
        ] * 3  # the task's are negative
        assert (agent.extractor_batch().reward > 0).sum() == rows


def test_the_agents_scales_take_in_the_data(tmp_path):
    words = [
        *tiny("xqc", "dummy"),
        *DRIFT,
        saved(tmp_path),
        "agent.gamma=0.5",
        "agent.normalize_features=true",
    ]
    with agent_for(tmp_path, *words, "agent.prior_share=1") as (agent, trainer):
        # As while acting, the sum begins anew with an episode's last step.
        assert agent.scaled(torch.ones(1)).item() == pytest.approx(1 / np.std([1, 2, 2 / 2 + 4, 8, 16]))
        assert agent.policy.normalizer.mean.tolist() == pytest.approx([4.2, 2.8])
        trainer.interact(learning=False)
        expected = agent.policy.inputs(torch.tensor(five_steps()["observations"]))
        for batch in (agent.sample(400), agent.buffer.sample_for_extractor(400)):
            assert torch.equal(batch.obs.unique(dim=0), expected.unique(dim=0))
    words = [
        *tiny("c51", "dummy"),
        *DRIFT,
        "env.id=toy_envs:Switched-v0",
        "agent.reward_clip=6",
        "agent.gamma=0.5",
    ]
    with agent_for(tmp_path, *words, saved(tmp_path, actions=np.array([1, 2, 3, 3, 1]))) as (agent, _):
        batch = agent.buffer.prior.gather(torch.arange(5))
        assert (batch.action[:, 0].tolist(), batch.reward.tolist()) == ([0, 1, 2, 2, 0], [1, 2, 4, 6, 6])
        assert agent.return_range.extremes.tolist() == [0, 4 / 4 + 6 / 2 + 6]


def test_pretrained_networks_widen_their_normaliser_and_their_scale_of_rewards(tmp_path):
    words = [*tiny("simba_v2", "dummy"), *DRIFT, "train.steps=20"]
    source = train_here(tmp_path, sizes=words)
    data = saved(tmp_path, rewards=np.array([0, 0, 0, 0, 1000]))
    with agent_for(tmp_path, *words, data, f"agent.pretrained='{source.path}'") as (agent, trainer):
        start_from(agent, trainer._config["agent"]["pretrained"], tmp_path / "copy.safetensors")
    assert (agent.policy.normalizer.count, agent.return_scale.count, agent.return_scale.largest) == (
        25,
        25,
        1000,
    )


def test_files_as_people_save_them_are_one_arm(tmp_path):
    clean = five_steps()
    forms = [
        {"save": np.savez_compressed},
        {key: np.asfortranarray(value) for key, value in clean.items()},
        {key: value.astype(">f8") for key, value in clean.items()},
        {key: clean[key][:, None] for key in ("rewards", "terminals", "timeouts")},
        {key: clean[key][:, None] for key in ("observations", "actions")},
        {"timeouts": None, "infos": np.array([{}] * 5), "rewards": clean["rewards"].astype(int)},
    ]
    files = [
        saved(tmp_path, f"form {number}.npz", **form).partition("=")[2] for number, form in enumerate(forms)
    ]
    assert len(plan(tmp_path, *SAC, ",".join([saved(tmp_path), *files])).runs) == 1
    assert digest(tmp_path, *SAC, saved(tmp_path)) != digest(
        tmp_path, *SAC, saved(tmp_path, rewards=np.ones(5))
    )


def test_a_dict_may_be_saved_by_its_keys_or_flat(tmp_path):
    where, side = np.arange(20.0).reshape(5, 2, 2), np.array([1, 2, 2, 1, 1])
    space = gym.make("toy_envs:Nested-v0").observation_space
    flat = np.array(
        [gym.spaces.flatten(space, {"where": w, "side": s}) for w, s in zip(where, side, strict=True)]
    )
    keys = ("observations", "next_observations")
    parts = {f"{key}/{name}": part for key in keys for name, part in (("where", where), ("side", side))}
    for form in (dict.fromkeys(keys, flat), dict.fromkeys(keys) | parts):
        with agent_for(tmp_path, *SAC, "env.id=toy_envs:Nested-v0", saved(tmp_path, **form)) as (agent, _):
            assert np.array_equal(agent.buffer.prior.gather(torch.arange(5)).obs, flat)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"terminals": None, "dones": np.zeros(5)}, "it lacks terminals, and has .*dones"),
        (
            {"observations": np.zeros((5, 3))},
            r"its observations have the shape \(3,\), and the task's have \(2,\)",
        ),
        ({"observations": np.zeros((6, 2))}, "differ in length: observations 6, actions 5"),
        ({"observations": np.array([{}] * 5)}, "its observations are Python objects"),
        ({"actions": np.zeros((5, 2))}, r"its actions hold 0, and the task's lie between \[2.0, -10.0\]"),
        ({"rewards": np.array([0, 0, 0, np.nan, 0])}, "its rewards hold nan at step 3"),
        ({"rewards": np.array(list("abcde"))}, "its rewards hold <U1"),
        ({"terminals": np.full(5, 0.99)}, "its terminals hold 0.99"),
        (dict.fromkeys(("terminals", "timeouts"), np.arange(5) % 2), "2 timeouts is among its terminals"),
        ({key: value[:0] for key, value in five_steps().items()}, "it holds no steps"),
    ],
)
def test_data_that_does_not_fit_is_refused_by_name(tmp_path, changes, message):
    with pytest.raises(UsageError, match=f"agent.prior_data=.*data.npz: .*{message}"):
        plan(tmp_path, *SAC, saved(tmp_path, **changes))


def test_what_is_no_data_is_refused(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    data = saved(tmp_path)
    (tmp_path / "cut.npz").write_bytes((tmp_path / "data.npz").read_bytes()[:-99])
    for words, message in [
        (["agent.prior_data=nowhere.npz"], "there is no such file or folder"),
        (["agent.prior_data=mujoco/hopper/expert-v0"], "minari download mujoco/hopper/expert-v0"),
        ([f"agent.prior_data='{tmp_path}'"], "is none of these"),
        ([f"agent.prior_data='{tmp_path}/cut.npz'"], "it is damaged"),
        ([data, "agent.prior_share=50"], "agent.prior_share=50: it should be less than or equal to 1"),
        ([data, "agent.prior_share=1", "agent=td7"], "draws its own steps by priority"),
    ]:
        with pytest.raises(UsageError, match=message):
            plan(tmp_path, *SAC, *words)


def test_a_run_follows_its_data_when_it_moves_and_never_when_it_changes(tmp_path):
    run = train_here(tmp_path, saved(tmp_path), "train.steps=30", sizes=SAC)
    assert relaunched(run, "train.steps=40").action == "extended"
    assert plan(tmp_path, *SAC, saved(tmp_path, "moved.npz")).runs[0].run == run
    assert plan(tmp_path, *SAC, saved(tmp_path, rewards=np.ones(5))).runs[0].run != run
    for start in (lambda: relaunched(run), lambda: Trainer(run.config(), torch.device("cpu"), 99, print)):
        with pytest.raises(UsageError, match=r"data.npz: it has changed since this run was launched"):
            start()


def test_arms_go_by_their_datas_names_and_each_task_may_have_its_own(tmp_path):
    def names(*runs):
        return list(name_arms({number: Arm.of(run.config) for number, run in enumerate(runs)}).values())

    good, poor = saved(tmp_path, "good.npz"), saved(tmp_path, "poor.npz", rewards=np.zeros(5))
    runs = plan(tmp_path, *SAC, f"{good},{poor.partition('=')[2]}").runs
    assert names(*runs) == ["agent.prior_data=good.npz", "agent.prior_data=poor.npz"]
    elsewhere = plan(tmp_path, *SAC, poor, "env.kwargs.terminate_at=3").runs
    assert names(runs[0], *elsewhere) == ["agent=sac extractor=dummy"] * 2


@pytest.mark.parametrize(
    ("agent", "extractor"),
    [
        ("rlpd", "ofenet"),
        *(
            pytest.param(*pair, marks=pytest.mark.slow)
            for pair in [("td7", "sale"), ("rainbow", "dummy"), ("sql", "dummy")]
        ),
    ],
)
def test_it_needs_no_random_steps_and_resumes_exactly(tmp_path, agent, extractor):
    discrete = ["env.id=toy_envs:Switched-v0", saved(tmp_path, "discrete.npz", actions=np.ones(5))]
    words = [*tiny(agent, extractor), *DRIFT, saved(tmp_path), *discrete * (agent == "rainbow")]
    words += ["train.random_steps=0", "train.steps=20"]
    train_here(tmp_path, "train.steps=10", sizes=words)
    assert_same_run(run := train_here(tmp_path, sizes=words), train_here(tmp_path / "straight", sizes=words))
    assert [row["step"] for row in untimed_metrics(run) if "pretrain/loss" in row] == [0] * (
        extractor == "ofenet"
    )


def stored_rows(run):
    rows = Checkpoints(run, print).load()["trainer"]["agent"]["parts"]["buffer"]["rows"]
    return torch.cat(list(rows.pieces(rows.start)))


@pytest.mark.parametrize(
    "words",
    [
        [*SAC, "env.kwargs.terminate_at=7"],
        [*SAC, "env.id=toy_envs:Nested-v0", "env.num_envs=3"],
        [*tiny("dqn", "dummy"), *DRIFT, "env.id=goal_tasks:Flip-v0", "env.kwargs.masked=true"],
        [*tiny("sac", "cnn"), *DRIFT, "env.id=goal_tasks:Reach-v0", "env.kwargs.picture=true"],
    ],
    ids=["terminating", "several at once", "masked", "images"],
)
def test_a_buffer_comes_back_as_it_was_from_its_run_and_from_its_dataset(tmp_path, monkeypatch, words):
    monkeypatch.setattr(steps, "_NUMBERS_AT_ONCE", 20)
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    run = train_here(tmp_path, "train.steps=42", "train.random_steps=42", sizes=words)
    assert export_dataset(run, tmp_path / "mine/buffer-v0", None)[1] == 42
    dataset = minari.load_dataset("mine/buffer-v0")
    assert all(episode.terminations[-1] != episode.truncations[-1] for episode in dataset)
    assert all(dataset.action_space.contains(episode.actions[0]) for episode in dataset)
    sources = f"'{run.path}',mine/buffer-v0,'{tmp_path}/mine/buffer-v0/data'"
    assert len(plan(tmp_path, *words, f"agent.prior_data={sources}").runs) == 1
    with agent_for(tmp_path, *words, "agent.prior_data=mine/buffer-v0") as (agent, _):
        agent.buffer.load_state_dict(Checkpoints(run, print).load()["trainer"]["agent"]["parts"]["buffer"])
        by_env = torch.arange(42).view(-1, agent.buffer.num_envs).T.flatten()
        found, expected = (
            agent.buffer.prior.gather(torch.arange(42), 0.9, 3),
            agent.buffer.gather(by_env, 0.9, 3),
        )
    torch.testing.assert_close(found, expected)


def test_new_episodes_are_the_policys_on_the_training_task_and_not_the_evaluations(tmp_path):
    words = [*tiny("sac", "dummy"), *task(False, "dummy"), "env.kwargs.g=5", "env.eval_kwargs.g=20"]
    run = train_here(tmp_path, "env.train_wrappers=[goal_tasks.Tripled]", "env.isolation=none", sizes=words)
    assert export_dataset(run, tmp_path / "my demos", 2) == (2, 34)
    dataset, policy = minari.MinariDataset(tmp_path / "my demos/data"), load_policy(run.path)
    env = dataset.recover_environment()
    assert env.unwrapped.g == 5 and dataset.spec.dataset_name == "my_demos"
    for number, episode in enumerate(dataset):
        observation, _ = env.reset(seed=derive_seed(0, Stream.EXPORTED_EPISODES, number))
        for step in range(17):
            assert np.array_equal(episode.observations[step], observation)
            action = policy(observation)
            assert np.array_equal(episode.actions[step], action)
            observation, reward, terminated, truncated, _ = env.step(action)
            assert (reward, terminated, truncated) == (
                episode.rewards[step],
                episode.terminations[step],
                episode.truncations[step],
            )
        assert np.array_equal(episode.observations[17], observation)

    with pytest.raises(UsageError, match="exists already"):
        export_dataset(run, tmp_path / "my demos", 1)
    for use in (
        lambda: export_dataset(run, tmp_path / "buffer", None),
        lambda: plan(tmp_path, *words, f"agent.prior_data='{run.path}'"),
    ):
        with pytest.raises(UsageError, match=r"has passed through env.train_wrappers.*--episodes N"):
            use()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["default", "my demos"]
    with pytest.raises(UsageError, match=r"it has env.action_repeat=1, and this run has 2"):
        plan(tmp_path, *words, f"agent.prior_data='{tmp_path}/my demos'", "env.action_repeat=2")


@pytest.mark.filterwarnings("ignore:.*None")
def test_a_dataset_that_minari_made_is_read_and_compared_with_the_task(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    obs, torques = np.eye(3, dtype="f"), np.float32([[2], [-1]])
    episode = minari.data_collector.EpisodeBuffer(None, None, None, obs, torques, [1, 2], [0, 0], [0, 1], {})
    minari.create_dataset_from_buffers("plain-v0", [episode], "Pendulum-v1")
    minari.create_dataset_from_buffers(
        "wide-v0", [episode], "Pendulum-v1", action_space=gym.spaces.Box(-4, 4)
    )
    with agent_for(tmp_path, *tiny("sac", "dummy"), "agent.prior_data=plain-v0") as (agent, _):
        batch = agent.buffer.prior.gather(torch.arange(2), gamma=0.5)
    assert [part.tolist() for part in batch] == [
        obs[:2].tolist(),
        [[1], [-0.5]],
        [1, 2],
        obs[1:].tolist(),
        [0.5, 0.5],
    ]
    with pytest.raises(UsageError, match=r"its actions lie between \[-4.0\] and \[4.0\]"):
        plan(tmp_path, "agent.prior_data=wide-v0")
    metadata = json.loads((file := tmp_path / "plain-v0/data/metadata.json").read_text())
    file.write_text(
        json.dumps(metadata | {"env_spec": metadata["env_spec"].replace("Pendulum-v1", "Swing-v1")})
    )
    notes = plan(tmp_path, "agent.prior_data=plain-v0").shared["origin"]["notes"]
    assert notes == ["agent.prior_data is of Swing-v1, and not of Pendulum-v1."]
    shutil.copyfile(file, tmp_path / "plain-v0/data/main_data.hdf5")
    with pytest.raises(UsageError, match="plain-v0: Minari cannot read it"):
        plan(tmp_path, "agent.prior_data=plain-v0")


def test_reading_a_file_holds_only_a_piece_of_it(tmp_path, monkeypatch):
    monkeypatch.setattr(steps, "_NUMBERS_AT_ONCE", 10_000)
    many = {key: np.repeat(value, 40_000, 0) for key, value in five_steps().items()}
    config = plan(tmp_path, *SAC, saved(tmp_path, **many)).shared
    Trainer(config, torch.device("cpu"), 99, pytest.fail).close()  # for its imports
    tracemalloc.start()  # it sees NumPy's arrays, and not the buffer
    Trainer(config, torch.device("cpu"), 99, pytest.fail).close()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < sum(value.nbytes for value in many.values()) / 4
