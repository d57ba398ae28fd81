"""The parts of XQC, SimbaV2 and FlashSAC, against values worked by hand."""

import copy
import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from parts import fill, make_agent
from support import plan, tiny, train_here

from ofenet_exp import load_policy
from ofenet_exp.agents.actor_critic.held_noise import HeldNoise
from ofenet_exp.agents.redq import REDQ
from ofenet_exp.basics.errors import UsageError
from ofenet_exp.interfaces import Inherited, Tally, Transition
from ofenet_exp.nets.batch_normed import Residual
from ofenet_exp.nets.gaussian import SquashedGaussian
from ofenet_exp.nets.heads import Categorical, Quantile
from ofenet_exp.nets.hyperspherical import Hyperspherical
from ofenet_exp.nets.normalizer import Normalizer
from ofenet_exp.nets.return_scale import ReturnScale
from ofenet_exp.runs.checkpoints import Checkpoints
from ofenet_exp.training.assemble import blueprint_of

SAC = {"n_critics": 2, "utd": 1, "actor_value": "min"}


def from_file(tmp_path, name, *words):
    (planned,) = plan(tmp_path, *tiny(name, "dummy"), *words).runs
    torch.manual_seed(0)
    fill(agent := blueprint_of(planned.config, planned.checked.spaces, torch.device("cpu"), 99).build(), 30)
    return agent


def test_the_categorical_target_is_the_lower_critics_distribution_moved_and_projected():
    head = Categorical(atoms=3, bound=1.0)
    logits = torch.tensor([[[0.2, 0.2, 0.6]], [[0.5, 0.25, 0.25]]]).log()  # means of 0.4 and −0.25
    assert head.value(logits).flatten().tolist() == pytest.approx([0.4, -0.25])
    reward, discount = torch.tensor([0.75]), torch.tensor([0.5])
    # The atoms go to 0.25, 0.75 and 1.25, which is cut to 1.
    target = head.target(logits, head.value(logits).amin(0), reward, discount)
    assert target[0].tolist() == pytest.approx([0, 0.5 * 0.75 + 0.25 * 0.25, 0.5 * 0.25 + 0.25 * 0.75 + 0.25])
    assert head.loss(logits, target)[:, 0].tolist() == pytest.approx(
        [-0.4375 * math.log(0.2) - 0.5625 * math.log(0.6), -math.log(0.25)]
    )
    ended = head.target(logits, torch.tensor([0.0]), torch.tensor([-0.5]), torch.tensor([0.0]))
    assert ended[0].tolist() == pytest.approx([0.5, 0.5, 0])


def test_a_distribution_is_moved_to_whatever_value_the_agent_makes_of_the_means():
    head, quantiles = Quantile(2), torch.tensor([[[0.0, 2.0]], [[3.0, 9.0]]])
    target = head.target(quantiles, torch.tensor([5.0]), torch.tensor([1.0]), torch.tensor([0.5]))
    assert target.tolist() == [[1 + 0.5 * (3 - 1), 1 + 0.5 * (9 - 1)]]
    # The first critic lies below both targets, at Huber's losses of 1.5 and 4.5, and of 0 and 2.5.
    assert head.loss(quantiles, target)[0].item() == pytest.approx(0.25 * 3 + 0.75 * 1.25)


@pytest.mark.parametrize(("in_target", "cost"), [(True, -0.5 * math.log(2 * math.pi) / 2), (False, 0)])
def test_the_entropy_term_moves_the_atoms_and_the_mean_takes_every_critic(in_target, cost):
    parts = {"head": "quantile", "target_value": "mean", "entropy_in_target": in_target}
    agent, targets = make_agent(action_size=1, alpha=0.5, gamma=0.9, **SAC, **parts), []
    agent.noise = lambda rows: torch.zeros(rows, 1)
    agent.targets.biases[-1].data[:] = torch.tensor([[1.0], [4.0]])
    agent.critics.fit = lambda x, target, lesson: targets.append(target)
    zeros = np.zeros((1, 3))
    agent.observe(Transition(zeros, zeros[:, :1], [2.0], zeros, [False], [False], [True]))
    agent.update()
    assert targets[0].unique().tolist() == pytest.approx([2 + 0.9 * (2.5 - cost)])


@pytest.mark.parametrize(
    ("bound", "unit"), [(None, np.std([4, 8, 1, 2.5])), (5, np.std([4, 8, 1, 2.5])), (2, 4)]
)
def test_rewards_are_in_units_of_the_returns_spread_or_of_the_largest(bound, unit):
    scale = ReturnScale(1, 0.5, bound)
    for reward, ended in ((4, False), (6, False), (1, True), (2, False)):  # so G is 4, 8, 1 and 2.5
        scale.observe(Transition(0, 0, np.float32([reward]), 0, np.array([False]), np.array([ended]), 0))
    assert scale(torch.tensor([3.0])).item() == pytest.approx(3 / unit)


def test_a_normaliser_still_moves_after_a_hundred_million_rows():
    normalizer = Normalizer(1)
    normalizer.mean += 1
    normalizer.count += 10**8 - 1
    normalizer.update(torch.tensor([[2.0]]))
    assert normalizer.mean.item() - 1 == pytest.approx(1e-8, rel=1e-4)


def test_the_hyperspherical_network_follows_its_paper():
    torch.manual_seed(0)
    net, x = Hyperspherical(3, [4, 4], 2, heads=2), torch.randn(5, 3)
    z = F.normalize(
        math.sqrt(2 / 4) * F.normalize(torch.cat([x, torch.full((5, 1), 3)], 1)) @ net.embedding[1].weight.T
    )
    for block in net.blocks:
        first, second = block.proposal[0].weight, block.proposal[3].weight
        assert (first.shape, block.share.weight.unique().item()) == ((16, 4), 0.5)
        proposal = F.normalize((math.sqrt(2 / 16) * z @ first.T).relu() @ second.T)
        z = F.normalize(z + (proposal - z) / 3)
    torch.testing.assert_close(
        net(x), torch.cat([z @ head[0].weight.T @ head[2].weight.T for head in net.heads], 1)
    )


def test_the_residual_network_follows_its_paper():
    torch.manual_seed(0)
    net, x = Residual(3, [4], 2, norm="batch"), torch.randn(9, 3)

    def normed(x):
        return (x - x.mean(0)) / (x.var(0, correction=0) + 1e-5).sqrt()

    z, block = normed(x) @ net.embedding[1].weight.T, net.blocks[0]
    z = z + normed(normed(z @ block[0].weight.T).relu() @ block[3].weight.T).relu()
    torch.testing.assert_close(
        net(x), z / (z.square().mean(1, keepdim=True) + 1e-6).sqrt() @ net.head[1].weight.T
    )
    assert [
        name
        for name, layer in net.named_modules()
        if isinstance(layer, torch.nn.Linear) and layer.bias is not None
    ] == ["head.1"]


def test_a_tanh_takes_the_log_standard_deviation_into_its_bounds():
    actor = SquashedGaussian(torch.nn.Identity(), -10, smooth=True)
    log_prob = actor(torch.tensor([[0.0, 0], [0, 99], [0, -99]]), torch.zeros(3, 1))[1]
    assert (-log_prob - math.log(2 * math.pi) / 2).tolist() == pytest.approx([-4, 2, -10])


@pytest.mark.parametrize("name", ["xqc", "simba_v2", "flashsac"])
def test_weights_keep_their_length_but_the_targets_are_plain_averages(tmp_path, name):
    agent = from_file(tmp_path, name, "optim.lr=0.1", "agent.tau=0.5")
    for updates in (0, 3):
        for _ in range(updates):
            agent.update()
        for part in (*agent.policy.actor.modules(), *agent.critics.modules()):
            if isinstance(part, torch.nn.Linear):
                torch.testing.assert_close(part.weight.norm(dim=1), torch.ones(part.out_features))
            elif isinstance(part, torch.nn.BatchNorm1d | torch.nn.RMSNorm):
                square = sum(weight.square().sum() for weight in part.parameters()) / len(part.weight)
                assert (square.item() == pytest.approx(1)) == (name == "flashsac" or not updates)
    assert min(p.norm(dim=1).min() for p in agent.targets.parameters() if p.dim() == 2) < 0.999


@pytest.mark.parametrize(
    ("name", "order"),
    [("xqc", "CC CAαC CCAα"), ("simba_v2", "AαCAαC AαCAαC AαCAαC"), ("flashsac", "AαC C AαC")],
)
def test_the_order_of_the_updates(tmp_path, name, order):
    agent, steps = from_file(tmp_path, name), []
    for letter, optimizer in zip(
        "ACα", (agent.actor_optimizer, agent.critic_optimizer, agent.alpha_optimizer), strict=True
    ):
        optimizer.minimize = lambda *_, letter=letter, **options: steps[-1].append(letter)
    for _ in range(3):
        steps.append([])
        agent.update()
    assert " ".join(map("".join, steps)) == order


@pytest.mark.parametrize(("name", "actor_rows"), [("xqc", [8] * 4), ("flashsac", [16])])
def test_which_passes_use_the_batchs_statistics(tmp_path, name, actor_rows):
    agent, rows = from_file(tmp_path, name), {"policy.actor": [], "critics.1": [], "targets.1": []}
    for path, seen in rows.items():
        norm = next(p for p in agent.get_submodule(path).modules() if isinstance(p, torch.nn.BatchNorm1d))
        norm.register_forward_pre_hook(lambda norm, x, seen=seen: seen.extend([len(x[0])] * norm.training))
    agent.update(), agent.update(), agent.act(np.zeros((1, 3), "f"))
    assert list(rows.values()) == [actor_rows, [16] * 2 * agent.utd, [16] * 2 * agent.utd]


def test_with_both_the_target_comes_from_the_copys_joint_pass():
    fill(agent := make_agent(critic="batch_normed", target="both", entropy_in_target=False, **SAC), 30)
    for weight in agent.targets.parameters():
        weight += torch.randn_like(weight)
    batch, twin = agent.sample(8), copy.deepcopy(agent).train()
    agent.noise = lambda rows: torch.zeros(rows, 2)
    both = torch.cat(
        [torch.cat([batch.obs, batch.action], 1), torch.cat([batch.next_obs, twin.policy(batch.next_obs)], 1)]
    )
    target = batch.reward + batch.discount * twin.targets(both)[:, 8:].amin(0)
    torch.testing.assert_close(
        agent.learn(batch)["loss/critic"], (twin.critics(both)[:, :8] - target).square().mean()
    )


class Centred(torch.nn.Linear):
    """Reads the batch's statistics without any layer that says so."""

    def __init__(self, inputs, hidden, outputs):
        super().__init__(inputs, outputs)

    def forward(self, x):
        return super().forward(x - x.mean(0))


@pytest.mark.parametrize("target", ["both", "joint"])
@pytest.mark.parametrize(
    ("critic", "options", "rows"),
    [
        ("mlp", None, 8),
        ("hyperspherical", None, 8),
        ("residual", None, 8),
        ("residual", {"norm": "none"}, 8),
        ("residual", {"norm": "batch"}, 16),
        ("renormed", None, 16),
        (Centred, None, 16),
    ],
)
def test_critics_without_batch_statistics_take_the_joint_step_on_half_the_rows(target, critic, options, rows):
    parts = {"critic": critic, "critic_options": options, "target": target}
    fill(agent := make_agent(entropy_in_target=False, **parts, **SAC), 30)
    for weight in agent.targets.parameters() if agent.targets else ():
        weight += 0.1 * torch.randn_like(weight)
    batch, twin, seen, gradients = agent.sample(8), copy.deepcopy(agent).train(), [], []
    agent.noise, agent.fit_actor = lambda rows: torch.zeros(rows, 2), lambda *_: {}
    agent.critics.register_forward_pre_hook(lambda _, x: seen.append(len(x[0])))
    agent.critic_optimizer.minimize = lambda loss, **_: gradients.extend(
        torch.autograd.grad(loss, list(agent.critics.parameters()))
    )
    agent.learn(batch)
    both = torch.cat(
        [torch.cat([batch.obs, batch.action], 1), torch.cat([batch.next_obs, twin.policy(batch.next_obs)], 1)]
    )
    outputs = twin.critics(both)
    later = (twin.targets(both) if twin.targets else outputs)[:, 8:].amin(0).detach()
    loss = (outputs[:, :8] - (batch.reward + batch.discount * later)).square().mean()
    torch.testing.assert_close(gradients, list(torch.autograd.grad(loss, list(twin.critics.parameters()))))
    assert set(seen) == {rows}


def test_a_plain_copy_follows_the_running_statistics_too():
    fill(agent := make_agent(critic="batch_normed", tau=0.25, **SAC), 30)
    agent.update()
    assert agent.critics[0][0].running_mean.all()
    torch.testing.assert_close(agent.targets[0][0].running_mean, 0.25 * agent.critics[0][0].running_mean)


@pytest.mark.parametrize(
    ("name", "critics", "actor"), [("xqc", 0.1, 0.7), ("simba_v2", 0.5, 0.5), ("flashsac", 0.5, 0.75)]
)
def test_each_schedule_counts_its_own_optimisers_steps(tmp_path, name, critics, actor):
    agent = from_file(tmp_path, name)
    agent.lr_decay.updates += 1_000_000 * agent.utd
    assert [agent.lr_decay.share().item(), agent.actors_share().item()] == pytest.approx([critics, actor])
    agent.update(), agent.update()
    rates = [
        each.engine.param_groups[0]["lr"] / 1e-3 for each in (agent.critic_optimizer, agent.alpha_optimizer)
    ]
    assert rates == pytest.approx([critics, actor], rel=1e-4)


def test_noise_is_held_for_k_steps_with_a_chance_that_falls_as_its_square():
    torch.manual_seed(0)
    held = HeldNoise(20_000, 1, 3)
    draws = torch.stack([held()[:, 0].clone() for _ in range(4)])
    shares = (draws == draws[0]).sum(0).bincount() / 20_000
    assert shares.tolist() == pytest.approx([0, 36 / 49, 9 / 49, 4 / 49], abs=0.01)
    assert draws[3].std().item() == pytest.approx(1, abs=0.02)


def test_the_files_have_the_papers_settings(tmp_path):
    runs = plan(tmp_path, "env=halfcheetah", "agent=xqc,simba_v2,flashsac").runs
    keys = ("target_entropy", "normalize_rewards", "gamma", "tau", "batch_size")
    found = [
        (*map(c["agent"].get, keys), c["optim"]["lr"], c["train"]["random_steps"])
        for c in (run.config for run in runs)
    ]
    assert found == [
        (-3, "spread", 0.995, 0.005, 256, 3e-4, 5_000),
        (-3, "bounded", 0.995, 0.005, 256, 1e-4, 5_000),
        (-0.478 * 6, "bounded", 0.99, 0.01, 512, 3e-4, 10_000),
    ]
    assert {run.config["origin"]["choices"]["extractor"] for run in runs} == {"dummy"}


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("agent.critic=resdual", "Did you mean residual"),
        ("agent.critic=nowhere.Critic", "importing it raised ModuleNotFoundError"),
        ("agent.head=torch.nn.Linear", "subclass of ofenet_exp.nets.heads.Head"),
        ("agent.critic=toy_parts.Squeezed", r"it gave \[5\] for 5 rows and 2 outputs"),
        ("agent.actor=torch.nn.ReLU", r"a trial raised TypeError.*cls\(inputs, hidden, outputs\)"),
        ("agent.critic=residual agent.critic_options.nrom=none", "Did you mean agent.critic_options.norm"),
        (
            "agent.head=categorical agent.head_options.atoms=1",
            "agent.head_options.atoms=1: it should be",
        ),
        ("agent=droq agent.critic=residual", "only agent.critic=mlp has it"),
        ("agent=xqc agent.batch_size=1", "needs 2 or more"),
    ],
)
def test_a_bad_part_is_refused_before_launch(tmp_path, words, message):
    with pytest.raises(UsageError, match=message):
        plan(tmp_path, *words.split())


def test_parts_are_swept_with_their_options_frozen(tmp_path):
    swept = plan(
        tmp_path, "agent=flashsac", "agent.critic=mlp,Residual", "agent.critic_options.expansion=1,2"
    )
    assert [run.config["agent"].get("critic_options") for run in swept.runs] == [
        None,
        {"norm": "batch", "expansion": 1},
        {"norm": "batch", "expansion": 2},
    ]
    assert swept.runs[0].config["agent"]["head_options"] == {"atoms": 101, "bound": 5.0}


def test_a_policy_imports_a_users_actor_only_when_allowed(tmp_path):
    run = train_here(tmp_path, "agent.actor=toy_parts.Shallow", sizes=tiny("td3", "dummy"))
    with pytest.raises(UsageError, match=r"--allow toy_parts\.Shallow"):
        load_policy(run.path)
    assert type(load_policy(run.path, allow=["toy_parts.Shallow"]).network.actor).__name__ == "Shallow"


class Counting(REDQ):
    """Its names are ones that a user may well have chosen."""

    def __init__(self, setup, extractor, *, critic: int = 3, **settings: Inherited):
        super().__init__(setup, extractor, **settings)
        self.updates, self.head, self.decay, self.projection = Tally(), torch.nn.Linear(critic, 1), 0.5, None

    def update(self):
        self.updates.tick()
        return super().update()


def test_a_subclasss_own_names_leave_the_update_as_it_is(tmp_path):
    words = f"agent._target_={__name__}.Counting", "agent.critic=4"
    parts = Checkpoints(train_here(tmp_path, *words), print).load()["trainer"]["agent"]["parts"]
    assert (parts["updates"]["count"], parts["actor_optimizer"]["state"][0]["step"]) == (40, 40)


def test_a_typed_key_applies_to_every_actor_critic(tmp_path):
    swept = plan(tmp_path, "agent=sac,td3,crossq,xqc", "agent.utd=4", "agent.critic_hidden=[5]")
    agents = [run.config["agent"] for run in swept.runs]
    assert [(agent["utd"], agent["critic_hidden"]) for agent in agents] == [(4, [5])] * 4
    assert not swept.notes


def test_the_critics_learn_from_a_value_network_and_it_from_them():
    settings = {"target": "value", "alpha": 0.5, "gamma": 0.9, "reward_scale": 5.0}
    agent, targets = make_agent(action_size=1, **SAC, **settings), []
    agent.noise = lambda rows: torch.zeros(rows, 1)
    agent.state_value.target.biases[-1].data[:] = 7.0
    agent.critics.biases[-1].data[:] = torch.tensor([[4.0], [1.0]])
    agent.critics.fit = agent.state_value.network.fit = lambda x, target, lesson: targets.append(target)
    zeros = np.zeros((1, 3))
    agent.observe(Transition(zeros, zeros[:, :1], [2.0], zeros + 0, [False], [False], [True]))
    agent.update()
    entropy = math.log(2 * math.pi) / 2
    assert [t.unique().item() for t in targets] == pytest.approx([5 * 2 + 0.9 * 7, 1 + 0.5 * entropy])


def test_only_the_value_network_has_a_target_and_it_follows():
    fill(agent := make_agent(**SAC, target="value", tau=0.25), 30)
    network, target = agent.state_value.network, agent.state_value.target
    before = copy.deepcopy(target)
    agent.update()
    assert agent.targets is None
    for new, old, followed in zip(
        network.parameters(), before.parameters(), target.parameters(), strict=True
    ):
        assert not torch.equal(new, old)
        torch.testing.assert_close(followed, 0.75 * old + 0.25 * new)


def test_a_value_network_is_refused_under_a_distribution(tmp_path):
    with pytest.raises(UsageError, match=r"Add agent\.head=scalar"):
        plan(tmp_path, "agent=xqc", "agent.target=value")
