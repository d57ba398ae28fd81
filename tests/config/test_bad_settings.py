"""Bad settings are all refused at once, each with its remedy."""

import resource
import sys

import pytest
import torch
from support import launch, plan

from ofenet_exp.basics.errors import UsageError
from ofenet_exp.cli import main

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
    "env=cartpole agent=td3": "Choose one of a2c, a3c, c51, dqn, ppo, qrdqn, rainbow, trpo, or a continuous",
    "agent=rainbow": (
        "of a2c, a3c, crossq, ddpg, droq, flashsac, hiro, imel, narrow_flashsac, ppo, redq, rlpd, sac,"
    ),
    "env=cartpole agent=imel": "agent=imel: it needs continuous actions",
    "agent=imel agent.interpolator=gp": "'kernel', 'neural_process', 'attentive' or 'mlp'",
    "agent=imel agent.memory_size=200": "two trajectories, as target and as context. Use at least 256",
    "agent=imel agent.first_std=0.05": "it is below agent.min_std=0.1",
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
    "agent.hidden=[1000000,1000000]": "each entry should be less than or equal to 65536",
    "agent.hidden=[60000,60000]": "A run's networks and batches would need about",
    "agent.utd=100000": "agent.utd=100000: it should be less than or equal to 1000",
    "extractor.layers=100000": "less than or equal to 1000",
    "extractor.layers=1000 extractor.units=1e5": "the limit for a run is 4.0 TB",
    "agent.n_critics=1e7": "less than or equal to 1000",
    "agent.n_step=1e9": "less than or equal to 1000",
    "env=cartpole agent=qrdqn agent.quantiles=1e5": "would need about",
    "agent=ppo agent.rollout_steps=1e12": "less than or equal to 10000000",
    "train.eval_episodes=1e9": "less than or equal to 100000",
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


def test_a_bad_rate_does_not_hide_the_other_problems(tmp_path):
    with pytest.raises(UsageError) as raised:
        plan(tmp_path, "optim.lr=-1", "agent.n_target_critics=20", "train.random_steps=0")
    assert len(raised.value.problems) == 3


def test_a_limit_on_the_address_space_is_heeded(tmp_path):
    def limit():
        resource.setrlimit(resource.RLIMIT_AS, (4 * 2**30, 4 * 2**30))

    result = launch(tmp_path, "agent.hidden=[5000,5000]", "dry_run=true", preexec_fn=limit)
    assert (result.returncode, "this machine's memory" in result.stderr) == (2, True)
