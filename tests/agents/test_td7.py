"""TD7 and SALE, against the paper's rules written out plainly."""

import copy

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from parts import fill, make_blueprint
from support import plan, tiny, train_here, weights

from ofenet_exp.agents.td7 import TD7, _TanhThatLetsGo
from ofenet_exp.agents.td7.assessment import Assessment
from ofenet_exp.interfaces import Transition
from ofenet_exp.training.policy_file import read_policy


@pytest.fixture
def agent():
    torch.manual_seed(0)
    np.random.seed(0)
    settings = {"batch_size": 8, "target_every": 3, "target_noise": 0.0}
    agent = make_blueprint(TD7, sale={}, optimizer={"lr": 0.01}, **settings).build()
    fill(agent, 30)
    return agent


def flat(module):
    return torch.nn.utils.parameters_to_vector(module.parameters()).detach().clone()


def norm(x):
    return x / x.abs().mean(1, keepdim=True)


def plain_value(critic, encoder, obs, action):
    z = norm(encoder.f(obs))
    z_sa = encoder.g(torch.cat([z, action], 1))
    return critic.rest(torch.cat([norm(critic.first(torch.cat([obs, action], 1))), z, z_sa], 1))[:, 0]


def plain_action(actor, encoder, obs):
    return actor.rest(torch.cat([norm(actor.first(obs)), norm(encoder.f(obs))], 1)).tanh()


def test_sale_predicts_the_live_encoders_next_embedding_and_passes_it_no_gradient(agent):
    batch, live = agent.buffer.sample(8), copy.deepcopy(agent.extractor.live)
    prediction = live.g(torch.cat([norm(live.f(batch.obs)), batch.action], 1))
    expected = (prediction - norm(live.f(batch.next_obs)).detach()).square().mean()
    torch.testing.assert_close(agent.extractor.update(batch)["loss/aux"], expected.detach())
    gradients = [parameter.grad for parameter in agent.extractor.live.parameters()]
    torch.testing.assert_close(gradients, list(torch.autograd.grad(expected, list(live.parameters()))))


def test_the_target_encoder_is_one_copy_behind_the_fixed_one(agent):
    sale, live_at = agent.extractor, [flat(agent.extractor.live)]
    for update in range(1, 8):
        agent.update()
        live_at.append(flat(sale.live))
        copied = update // 3 * 3
        assert flat(sale.fixed_encoder).equal(live_at[copied])
        assert flat(agent.target_encoder).equal(live_at[max(0, copied - 3)])
        assert flat(agent.targets).equal(flat(agent.critics)) == (update == copied)


def test_the_losses_follow_the_paper(agent):
    for _ in range(7):  # so that the three encoders differ
        agent.update()
    batch, fixed, target_encoder = (
        agent.buffer.sample(8, gamma=0.9),
        agent.extractor.fixed_encoder,
        agent.target_encoder,
    )
    with torch.no_grad():
        action = plain_action(agent.target_actor, target_encoder, batch.next_obs)
        following = torch.minimum(
            *(plain_value(each, target_encoder, batch.next_obs, action) for each in agent.targets)
        )
        agent.bounds.copy_(following.sort().values[[1, -2]])
        target = batch.reward + batch.discount * following.clamp(*agent.bounds.tolist())
        errors = torch.stack(
            [plain_value(each, fixed, batch.obs, batch.action) - target for each in agent.critics]
        ).abs()
    huber = torch.where(errors < 1, errors**2 / 2, errors - 0.5).mean()
    torch.testing.assert_close(agent.fit_critics(batch), (huber, errors.amax(0)))
    action = plain_action(agent.policy.actor, fixed, batch.obs)
    mean_value = sum(plain_value(each, fixed, batch.obs, action).mean() for each in agent.critics) / 2
    torch.testing.assert_close(agent.fit_actor(batch.obs), -mean_value.detach())


def test_values_are_clipped_to_zero_and_then_to_the_targets_before_the_last_copy(agent, monkeypatch):
    rewards, fit = [], agent.fit_critics
    monkeypatch.setattr(agent, "fit_critics", lambda batch, z: rewards.append(batch.reward) or fit(batch))
    for update in range(5):
        assert agent.bounds.any() == (update >= 3)
        agent.update()
    assert agent.bounds.tolist() == list(map(float, torch.cat(rewards[:3]).aminmax()))


def test_a_priority_is_the_larger_error_but_at_least_one_and_new_rows_get_the_highest(agent, monkeypatch):
    errors = torch.tensor([0.5, 32, 0.5, 0.5, 0.5, 0.5, 0.5, 0.5])
    monkeypatch.setattr(agent, "fit_critics", lambda batch, z: (0, errors))
    agent.update()
    fill(agent, 1)
    priorities = agent.priorities.state_dict()["slots"]
    assert (sorted(priorities), priorities[-1]) == (pytest.approx([1] * 29 + [4, 4]), pytest.approx(4))


class Numbered(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("version", torch.tensor(0))

    def forward(self, obs):
        return self.version


@given(st.lists(st.integers(-4, 9), min_size=1, max_size=20), st.integers(1, 20), st.booleans())
def test_checkpoints_follow_the_papers_rule(returns, long_after, graphed):
    learner = Numbered()
    assessment = Assessment(learner, most_episodes=3, long_after=long_after, graphed=graphed)
    playing, kept, record, played, needed = 0, 0, -np.inf, [], 1
    for episode, total in enumerate([99, *returns]):  # the first begins during the random steps
        for step in range(2):
            if episode or step:
                assert assessment.act(None) == playing
            flag = np.array([step == 1])
            assessment.observe(
                Transition(0, 0, np.float32([total / 2]), 0, flag & False, flag, ~flag), learner
            )
            if step == 0:
                learner.version += 1
                assessment.updates += 1
        played += [total] * bool(episode)
        if played and min(played) >= record and len(played) == needed:
            record, kept, played = min(played), playing, []
        if not played or min(played) < record:
            playing, played = episode + 1, []
            if needed == 1 and episode + 1 >= long_after:
                record, needed = 0.9 * record, 3
        assert assessment.kept.version == kept


@pytest.mark.parametrize(("kept_at", "is_kept"), [(5, True), (4, False)])
def test_the_kept_policy_is_evaluated_while_it_has_had_half_of_the_updates(agent, kept_at, is_kept):
    agent.assessment.updates.fill_(10)
    agent.assessment.kept_at.fill_(kept_at)
    assert agent.policy_to_evaluate() is (agent.assessment.kept if is_kept else agent.policy)
    assert agent.diagnose(None) == {"checkpoint/age": 5 * is_kept}


def test_the_saved_policy_is_the_one_that_was_evaluated(tmp_path, monkeypatch):
    monkeypatch.setattr(Assessment, "has_lapsed", False)
    run = train_here(tmp_path, "agent.checkpoints=true", sizes=tiny("td7", "sale"))
    state, saved = weights(run), read_policy(run.policy_path)[1]["actor.first.weight"]
    assert saved.equal(state["assessment.kept.actor.first.weight"])
    assert not saved.equal(state["policy.actor.first.weight"])


def test_td7_chooses_sale_unless_the_user_chooses(tmp_path):
    chosen = [
        plan(tmp_path, "agent=td7", *words).shared["extractor"]["_target_"]
        for words in ([], ["extractor=ofenet"])
    ]
    assert [name.rpartition(".")[2] for name in chosen] == ["SALE", "OFENet"]


def test_a_task_whose_episodes_never_end_is_scored_by_a_trained_policy(levels):
    task = "env.id=meter:Unending-v0 env.eval_kwargs.max_episode_steps=5 train.random_steps=20"
    levels.launch(f"agent=td7 {task} agent.hidden=[16,16] agent.batch_size=16 train.steps=300 optim.lr=0.01")
    assert levels.scores() == [[pytest.approx(5, abs=0.05)]]


@pytest.mark.parametrize("lucky", [False, True])
def test_neither_an_endless_episode_nor_a_lucky_one_holds_an_old_policy(lucky):
    learner, no = Numbered(), np.array([False])
    assessment = Assessment(learner, most_episodes=3, long_after=10**6, graphed=False)
    for step in range(1200):
        assessment.act(None)
        ends = np.array([lucky and step % 10 == 9])
        assessment.observe(
            Transition(0, 0, np.float32([-step]), 0, no, ends, no | (step == 0) | (lucky and step % 10 == 0)),
            learner,
        )
        learner.version += 1
        assessment.updates += 1
    assert (assessment.act(None) >= 1150, assessment.has_lapsed) == (True, True)


def test_only_a_gradient_that_leaves_a_bound_passes_a_saturated_tanh():
    output = torch.tensor([20.0, 20, -20, 0], requires_grad=True)
    _TanhThatLetsGo.apply(output, 0.25).backward(torch.tensor([2.0, -2, -2, 2]))
    assert output.grad.tolist() == [0.5, 0, -0.5, 2]


def test_a_pretrained_encoder_reaches_every_copy_at_once(tmp_path):
    sizes = [*tiny("td7", "sale"), "agent.checkpoints=true", "train.steps=21"]
    words = f"extractor.pretrained='{train_here(tmp_path, sizes=sizes).path}'", "train.steps=20", "seed=1"
    stored = weights(train_here(tmp_path, *words, sizes=sizes))
    copies = [value for name, value in stored.items() if name.endswith("_encoder.f.0.weight")]
    assert [copy.equal(copies[0]) for copy in copies] == [True] * 4
