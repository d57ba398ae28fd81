"""From overrides to a plan: collapsing, identity, and bad input."""

import shutil
import sys

import pytest
import torch
import toy_parts
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from support import TINY, plan, train_here

from ofenet_exp.cli import main
from ofenet_exp.config import classes
from ofenet_exp.config.source import ConfigSource
from ofenet_exp.errors import UsageError
from ofenet_exp.launchers.machine import Machine
from ofenet_exp.sweep import estimate


def folder(root, overrides=""):
    (planned,) = plan(root, *overrides.split()).runs
    return planned.run.path


def arm_hash(root, overrides=""):
    return folder(root, overrides).parent.name[-10:]


def test_a_setting_that_does_not_apply_collapses_the_arm(tmp_path):
    axes = "extractor=ofenet,dummy extractor.batch_norm=true,false extractor.activation=SiLU,ReLU seed=0,1"
    planned = plan(tmp_path, *axes.split())
    assert "10 runs in 5 arms: 10 new, 0 resumed, 0 finished" in planned.describe()
    assert "extractor.batch_norm does not apply to extractor=dummy, and is ignored there." in planned.notes
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "overrides",
    [
        "train.steps=1e6 train.checkpoint_every=1_000 device=cpu threads=2 rerun=all name=007",
        "backend=autograd wandb.mode=offline wandb.project=x launcher.workers=3 hydra.launcher.workers=2",
        "extractor.batch_norm=1 extractor.activation=SILU extractor.target_dim=3 agent.target_entropy=-1",
        "optim.lr=0.001 extractor.lr=1e-3 agent.buffer_size=1e6 agent.reward_scale=1 agent.hidden=[64,64]",
        "optim.momentum=0.5 +agent.utd=20 optim.weight_decay=0 agent.hidden.0=64 ~agent.n_step",
    ],
)
def test_these_are_the_default_run(tmp_path, overrides):
    assert arm_hash(tmp_path, overrides) == arm_hash(tmp_path)


def test_these_are_other_runs(tmp_path):
    changes = [
        "",
        "agent.utd=19",
        "optim.lr=0.01",
        "env.kwargs.g=5",
        "train.eval_every=9",
        "+trial=2",
        "optim=adamw",
    ]
    assert len({arm_hash(tmp_path, change) for change in changes}) == len(changes)


def test_the_folder_is_readable_and_stored_runs_keep_theirs(tmp_path):
    path = folder(tmp_path, "agent=sac extractor.batch_norm=0 seed=3")
    assert path.parts[-3::2] == ("default", "seed3")
    assert path.parent.name.startswith("pendulum-sac-ofenet-batch_norm=false-")
    run = train_here(tmp_path)
    assert plan(tmp_path, *reversed(TINY), "agent.tau=0.005").runs[0].run == run


def test_rates_follow_optim_lr_and_tasks_bring_their_sizes(tmp_path):
    config = plan(tmp_path, "env=hopper", "optim.lr=0.01", "agent.alpha_lr=0.5").shared
    assert (config["extractor"]["lr"], config["agent"]["alpha_lr"]) == (0.01, 0.5)
    assert (config["agent"]["hidden"], config["agent"]["batch_size"]) == ([256, 256], 256)
    assert (config["extractor"]["layers"], config["extractor"]["units"]) == (6, 40)
    entropies = [
        run.config["agent"]["target_entropy"] for run in plan(tmp_path, "env=hopper", "agent=redq,sac").runs
    ]
    assert entropies == [-1, -3]


def test_the_plan_counts_what_is_on_disk(tmp_path):
    train_here(tmp_path, "seed=0")
    train_here(tmp_path, "seed=1", stop_after=5)
    assert (
        "3 runs in 1 arm: 1 new, 1 resumed, 1 finished" in plan(tmp_path, *TINY, "seed=range(3)").describe()
    )
    assert [run.action for run in plan(tmp_path, *TINY, "seed=0,1", "train.steps=61").runs] == [
        "extended",
        "resumed",
    ]
    assert plan(tmp_path, *TINY, "train.steps=30").runs[0].action == "finished"
    assert plan(tmp_path, *TINY, "seed=1", "threads=2").shared["threads"] == 1


def test_a_pruned_run_keeps_its_results_and_cannot_be_extended(tmp_path, capsys):
    finished, unfinished = train_here(tmp_path), train_here(tmp_path, "seed=1", stop_after=5)
    assert main(["prune", str(tmp_path)]) == 0
    assert "from 1 finished run" in capsys.readouterr().out
    assert (finished.replay_path.exists(), unfinished.replay_path.exists()) == (False, True)
    assert finished.policy_path.exists()
    assert plan(tmp_path, *TINY).pending == []
    with pytest.raises(UsageError, match=r"pruned.*rerun=all"):
        plan(tmp_path, *TINY, "train.steps=61")


@pytest.fixture
def own_conf(tmp_path):
    for group, name, text in [
        ("extractor", "fourier", "_target_: toy_parts.Fourier\nfeatures: 4\n"),
        ("env", "drift", "id: toy_envs:Drift-v0\npreset:\n  steps: 70\n"),
        ("env", "broken", "id: [\n"),
    ]:
        (tmp_path / "conf" / group).mkdir(parents=True, exist_ok=True)
        (tmp_path / "conf" / group / f"{name}.yaml").write_text(text)
    return ConfigSource(extra=tmp_path / "conf")


def test_a_users_own_choices_are_checked_and_collapsed_like_ours(tmp_path, own_conf):
    runs = plan(
        tmp_path, "env=drift", "extractor=fourier,dummy", "extractor.features=2,3", source=own_conf
    ).runs
    assert [run.config["extractor"].get("features") for run in runs] == [2, 3, None]
    assert runs[0].config["train"]["steps"] == 70
    with pytest.raises(UsageError, match=r"extractor.features=many: it should be a valid integer"):
        plan(tmp_path, "extractor=fourier", "extractor.features=many", source=own_conf)
    with pytest.raises(UsageError, match=r"Cannot compose env='broken'.*broken.yaml"):
        plan(tmp_path, "env=broken", source=own_conf)


def test_a_key_added_by_a_later_release_orphans_no_run(tmp_path, monkeypatch):
    fourier = ["extractor=dummy", "extractor._target_=toy_parts.Fourier"]
    run = train_here(tmp_path, *fourier, stop_after=30)
    monkeypatch.setattr(toy_parts, "Fourier", toy_parts.LaterFourier)
    for name in ("target_class", "_built_signature"):
        monkeypatch.setattr(classes, name, getattr(classes, name).__wrapped__)
    (later,) = plan(tmp_path, *TINY, *fourier).runs
    assert later.config["extractor"]["phase"] == 0
    assert (later.run, later.action) == (run, "resumed")
    assert plan(tmp_path, *TINY, *fourier, "extractor.phase=1").runs[0].action == "new"


BAD = {
    "agent.gama=0.9": "agent.gama=0.9: there is no such key. Did you mean agent.gamma?",
    "extractor=dummy extractor.batchnorm=1": "Did you mean extractor.batch_norm?",
    "sed=1": "Did you mean seed?",
    "steps=5": "Did you mean train.steps?",
    "trian.steps=5": "Did you mean train.steps?",
    "+train.foo=1": "train.foo=1: there is no such key",
    "+env.preset.step=3": "Did you mean env.preset.steps?",
    "optim.amsgrad=maybe": "valid boolean",
    "env.preset.unit=3": "Did you mean env.preset.units?",
    "agent=redk": "agent=redk: there is no such choice. Did you mean redq?",
    "env=gym env.id=Walker2dBulletEnv-v0": "Did you mean Walker2DBulletEnv-v0?",
    "env=gym env.id=Pendulum-v0": "Did you mean Pendulum-v1?",
    "env=gym": "env.id has no value",
    "env=gym env.id=nowhere:A-v0": "No module named 'nowhere'",
    "env=gym env.id=CartPole-v1": "agent=redq: it needs continuous actions, and env.id=CartPole-v1 has",
    "env=cartpole agent=td3": "Choose one of a2c, c51, dqn, ppo, qrdqn, rainbow, trpo, or a continuous task.",
    "agent=rainbow": "Choose one of a2c, ddpg, droq, ppo, redq, sac, sql, td3, trpo, or a discrete task.",
    "extractor=cnn": "gives a Box of shape (3,) and type float32. Choose one of dummy, ofenet",
    "agent=glob(qr*)": "agent=qrdqn: it needs discrete actions",
    "env=catch agent=dqn extractor.convolutions=[[8,11,1]]": "they leave nothing of a 10 × 10 image",
    "env=cartpole agent=c51 agent.v_min=100": "it should be below agent.v_max",
    "env=cartpole agent=c51 agent.gamma=2": "agent.gamma=2: it should be less than or equal to 1",
    "agent=ppo agent.clpi=1": "Did you mean agent.clip?",
    "env=atari agent=dqn env.id=ALE/Pongg-v5": "Did you mean ALE/Pong-v5?",
    "env=gym env.id=toy_envs:Unbounded-v0": "Give them finite bounds",
    "env.kwargs.gravity=3": "unexpected keyword argument 'gravity'",
    "agent.n_target_critics=11": "agent.n_target_critics=11: M cannot exceed N, and agent.n_critics=10",
    "extractor.target_dim=4": "extractor.target_dim=4: the observation has only 3 entries",
    "optim.lr=-1": "optim.lr=-1: it should be greater than 0",
    "optim.lr=nan": "finite",
    "optim.betas=[0.9,1]": "each entry should be less than 1",
    "optim=sgd optim.nesterov=true optim.momentum=0": "Nesterov",
    "optim._target_=torch.optim.Nope": "optim._target_=torch.optim.Nope: importing it raised",
    "agent._target_=os.system": "it should be a subclass of ofenet_exp.interfaces.Agent",
    "agent.hidden=256": "a list, such as [256,256]",
    "agent.utd=true": "a number, not true or false",
    "train.steps=1.5": "train.steps=1.5: it should be a valid integer",
    "train.random_steps=0": "nothing to pretrain on",
    "extractor.activation=gelu": "'silu' or 'relu'",
    "extractor.pretrained=nowhere": "extractor.pretrained=nowhere: There is no",
    "seed=-1": "seed=-1: it should be greater than or equal to 0",
    "device=gpu": "auto, cpu, cuda or cuda:N",
    "device=cuda:99": "Use device=auto or device=cpu",
    "env=humanoid agent.buffer_size=1e11 train.steps=1e11": "Lower train.steps, or the buffer's size",
    "seed=range(1000000000)": "the limit is 10,000",
    "seed=range(101) agent.utd=range(1,101)": "10,100 runs, and the limit is 10,000",
    "seed=range(0)": "this gives no values",
    "optim.lr=interval(0,1)": "an interval has no fixed values",
    "seed": "Write KEY=VALUE",
    "seed=${nowhere}": "nowhere",
    "train=3": "train should hold keys",
    "name=../out": "name=../out: it should name one folder",
    "name=a,b": "one sweep has one value of this key",
    "root=/dev/null/x": "not a folder that you can write to",
    "hydra.sweep.dir=x": "Results go to <root>/<name>/",
}


@pytest.mark.parametrize("overrides", BAD)
def test_bad_input_exits_2_with_its_remedy_and_writes_nothing(tmp_path, capsys, overrides):
    assert main(["launch", "-m", f"root={tmp_path}/runs", *overrides.split()]) == 2
    (error,) = capsys.readouterr().err.splitlines()
    assert BAD[overrides] in error
    assert not list(tmp_path.iterdir())


def test_all_problems_are_reported_together(tmp_path):
    with pytest.raises(UsageError) as raised:
        plan(
            tmp_path, "agent.gama=1", "agent.n_critics=1,2", "extractor=ofenet,nope", "extractor.target_dim=9"
        )
    keys = sorted(problem.partition("=")[0] for problem in raised.value.problems)
    assert keys == ["agent.gama", "agent.n_target_critics", "extractor", "extractor.target_dim"]


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
def test_a_missing_gpu_is_reported_with_the_other_problems(tmp_path):
    with pytest.raises(UsageError) as raised:
        plan(tmp_path, "device=cuda", "optim.lr=-1")
    assert sorted(problem.partition("=")[0] for problem in raised.value.problems) == ["device", "optim.lr"]


def test_several_values_need_multirun(tmp_path, capsys):
    assert main(["launch", f"root={tmp_path}", "seed=0,1"]) == 2
    assert "Add -m" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("env", "module", "extra"), [("hopper", "mujoco", "mujoco"), ("lunarlander", "Box2D", "box2d")]
)
def test_a_missing_extra_is_named(tmp_path, monkeypatch, env, module, extra):
    for name in [name for name in sys.modules if name.startswith(f"gymnasium.envs.{extra}")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(UsageError, match=rf"pip install 'ofenet-exp\[{extra}\]'"):
        plan(tmp_path, f"env={env}")


@settings(max_examples=12)
@given(text=st.text("./\\~ %$é*?-a", min_size=1, max_size=12) | st.just("../" * 150))
def test_no_text_leaves_the_sweeps_folder(tmp_path_factory, text):
    root, quoted = tmp_path_factory.getbasetemp(), "'" + text.replace("\\", "\\\\") + "'"
    (planned,) = plan(root, f"+tag={quoted}").runs
    assert planned.run.path.resolve().parent.parent == root / "default"
    assert len(planned.run.arm.encode()) < 255
    try:
        assert plan(root, f"name={quoted}").sweep.resolve().parent == root
    except UsageError as error:
        assert "it should name one folder" in str(error)


def test_a_dry_run_measures_the_cost_and_writes_nothing(tmp_path, capsys):
    assert main(["launch", "-m", f"root={tmp_path}", *TINY, "extractor=ofenet,dummy", "dry_run=true"]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert "from timing 2 of 2 workloads" in lines[-4]
    assert [line.split()[0] for line in lines[-3:]] == ["time", "memory", "disk"]
    assert not list(tmp_path.iterdir())


def test_a_dry_run_times_every_agent_and_extractor_however_slow(tmp_path, monkeypatch):
    monkeypatch.setattr(estimate, "_BUDGET_SECONDS", 0)
    planned = plan(tmp_path, *TINY, "agent=sac,droq", "extractor=dummy", "agent.batch_size=4,8")
    cost = estimate.estimate(planned)
    assert (cost.timed, cost.workloads, len(cost.seconds)) == (2, 4, 4)


@pytest.mark.parametrize(
    ("seconds", "at_once", "wall"),
    [([8, 8, 19], 2, 27), ([19, 8, 8], 2, 19), ([5, 5, 5], 2, 10), ([1, 2, 3], 1, 6), ([1, 2, 3], 3, 3)],
)
def test_the_estimated_wall_time_follows_the_queue(seconds, at_once, wall):
    assert estimate.wall_seconds(seconds, at_once) == wall


def test_cfg_job_shows_the_composed_settings(capsys):
    assert (
        main(["launch", "extractor=dummy", "extractor.units=3", "agent=sac", "--cfg", "job", "--resolve"])
        == 0
    )
    config = yaml.safe_load(capsys.readouterr().out)
    assert (config["agent"]["utd"], config["agent"]["hidden"], len(config["extractor"])) == (1, [64, 64], 1)


def test_workers_fit_the_cores_the_memory_and_the_gpus():
    machine = Machine(cores=32, memory=100 * 10**9, gpus=("3", "5"))
    assert machine.runs_that_fit(threads=2, storage_bytes=0, device="cpu") == 16
    assert machine.runs_that_fit(threads=1, storage_bytes=29 * 10**9, device="cpu") == 3
    assert machine.runs_that_fit(threads=1, storage_bytes=0, device="auto") == 8
    assert (machine.gpus_for("cuda:1"), machine.gpus_for("cuda:2")) == (("5",), ())


def save(root, name, text):
    (root / name).parent.mkdir(exist_ok=True)
    (root / name).write_text(text)
    return ConfigSource(extra=root)


@pytest.mark.parametrize("top", ["# @package _global_\n", "\ufeff# @package _global_\n", "---\n# mine\n", ""])
def test_an_experiment_works_whatever_became_of_its_header(tmp_path, top):
    source = save(tmp_path, "experiment/mine.yaml", top + "name: x\nstudy:\n  overrides: [seed=range(3)]\n")
    planned = plan(tmp_path, "experiment=mine", source=source)
    assert (planned.sweep.name, len(planned.runs)) == ("x", 3)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("experiment/mine.yaml", "seeds: [0, 1]", "Did you mean seed?"),
        ("experiment/mine.yaml", "studies: {}", "Did you mean study?"),
        ("env/mine.yaml", "id: Pendulum-v1\npreset: {step: 5}", "Did you mean env.preset.steps?"),
        ("env/mine.yaml", "id: Pendulum-v1\npreset:", "holds no keys"),
        ("agent/sac.yaml", "defaults: [sac]", "Cannot compose"),
        ("agent/mine.yaml", "defaults: [td3, _self_]\ntau: {pendulm: 0.1}", "Did you mean pendulum?"),
        ("agent/mine.yaml", "defaults: [td3, _self_]\n_preset_: {step: 5}", "Did you mean env.preset.steps?"),
        ("agent/mine.yaml", "defaults: [sac, _self_]\n_preset_: 5", "should hold keys"),
    ],
)
def test_a_slip_in_a_users_file_is_an_error(tmp_path, name, text, message):
    with pytest.raises(UsageError, match=message):
        plan(tmp_path, name.removesuffix(".yaml").replace("/", "="), source=save(tmp_path, name, text))


def test_a_users_file_wins_over_a_built_in_one(tmp_path):
    source = save(tmp_path, "agent/sac.yaml", "defaults: [redq, _self_]\nutd: 7\n")
    assert plan(tmp_path, "agent=sac", source=source).shared["agent"]["utd"] == 7


def test_a_users_own_primary_config_keeps_the_built_in_groups(tmp_path):
    save(tmp_path, "mine.yaml", "defaults: [config, _self_]\nrate: 0.5\noptim:\n  lr: ${rate}\n")
    assert plan(tmp_path, "agent=sac", source=ConfigSource(tmp_path, "mine")).shared["extractor"]["lr"] == 0.5


def test_a_finished_run_without_checkpoints_is_not_silently_restarted(tmp_path):
    shutil.rmtree(train_here(tmp_path).checkpoints_path)
    with pytest.raises(UsageError, match="lost its checkpoints"):
        plan(tmp_path, *TINY, "train.steps=61")


def test_an_arm_is_found_in_a_renamed_folder(tmp_path):
    train_here(tmp_path).path.parent.rename(tmp_path / "default/baseline")
    assert plan(tmp_path, *TINY).pending == []


def test_launchers_that_spell_a_new_arm_differently_share_its_folder(tmp_path):
    plans = plan(tmp_path, "seed=0,1"), plan(tmp_path, "seed=0,1", "agent.gamma=0.99")
    for planned in plans:
        planned.claim_folders()
    assert [run.run for run in plans[0].runs] == [run.run for run in plans[1].runs]


def test_an_infinite_argument_reaches_the_environment(tmp_path):
    run = train_here(
        tmp_path, "env.kwargs.max_episode_steps=1e1", "env=hopper", "env.kwargs.healthy_z_range=[0.8,inf]"
    )
    assert run.config()["env"]["kwargs"] == {"max_episode_steps": 10, "healthy_z_range": [0.8, float("inf")]}


def test_a_bad_rate_does_not_hide_the_other_problems(tmp_path):
    with pytest.raises(UsageError) as raised:
        plan(tmp_path, "optim.lr=-1", "agent.n_target_critics=20", "train.random_steps=0")
    assert len(raised.value.problems) == 3


def test_status_keeps_the_sweeps_of_a_root_apart(tmp_path, capsys):
    train_here(tmp_path, "name=a"), train_here(tmp_path, "name=b")
    assert main(["status", str(tmp_path)]) == 0
    assert capsys.readouterr().out.splitlines().count("1 finished") == 2
