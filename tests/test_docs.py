"""The manual's examples, and its links."""

import re

import pytest
import torch
from parts import fill
from support import (
    CHECKOUT,
    assert_same_run,
    choices_of,
    plan,
    train_planned,
    untimed_metrics,
    write_examples,
)

from ofenet_exp import load_policy
from ofenet_exp.backends.choice import build_agent
from ofenet_exp.config.source import ConfigSource
from ofenet_exp.training.assemble import blueprint_of

PAGES = [CHECKOUT / "README.md", *sorted((CHECKOUT / "docs").rglob("*.md"))]


def blocks(page):
    return re.findall(r"```(?:python|yaml)\n(.*?)```", (CHECKOUT / "docs" / page).read_text(), re.DOTALL)


@pytest.mark.slow
@pytest.mark.parametrize(
    "parts",
    [
        "agent=tiny_ddpg extractor=fourier",
        "agent=tiny_ddpg extractor=ofenet",
        "agent=patient_td3 extractor=fourier",
        "agent=tiny_ddpg extractor=rollout",
        "agent=cautious extractor=rewarded",
        "agent=shrinking agent.every=7 agent.critic=residual_critic.Critic "
        "agent.actor=residual_critic.Critic",
    ],
)
def test_the_extending_examples_train_resume_and_load(tmp_path, monkeypatch, parts):
    write_examples("extending.md", tmp_path)
    monkeypatch.syspath_prepend(tmp_path)

    def train_until(name, steps):
        overrides = ["env=slider", "device=cpu", "train.random_steps=20", "extractor.pretrain_steps=5"]
        overrides += [*parts.split(), f"train.steps={steps}", "train.eval_episodes=1"]
        (planned,) = plan(tmp_path / name, *overrides, source=ConfigSource(extra=tmp_path / "conf")).runs
        return train_planned(planned)

    train_until("cut", 33)
    run = train_until("cut", 60)
    assert_same_run(run, train_until("straight", 60))
    own = [
        "tiny_ddpg.TanhPolicy",
        "fourier.Fourier",
        "rollout.Rollout",
        "rewarded.Rewarded",
        "residual_critic.Critic",
    ]
    assert -0.2 <= load_policy(run.path, allow=own)([0.5])[0] <= 0.1


def test_the_example_extractor_learns(tmp_path, monkeypatch):
    write_examples("extending.md", tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    words = [
        "env=slider",
        "agent=sac",
        "extractor=rollout",
        "train.steps=500",
        "extractor.pretrain_steps=300",
    ]
    run = train_planned(plan(tmp_path, *words, source=ConfigSource(extra=tmp_path / "conf")).runs[0])
    first, _, last = (row["pretrain/loss"] for row in untimed_metrics(run) if "pretrain/loss" in row)
    assert last < first / 3


@pytest.fixture
def example_agent(tmp_path, monkeypatch):
    write_examples("extending.md", tmp_path)
    monkeypatch.syspath_prepend(tmp_path)

    def build(words):
        (planned,) = plan(tmp_path, *words.split(), source=ConfigSource(extra=tmp_path / "conf")).runs
        torch.manual_seed(0)
        blueprint = blueprint_of(planned.config, planned.checked.spaces, torch.device("cpu"), 99)
        fill(agent := build_agent(blueprint, "auto", pytest.fail).agent, 30)
        return agent

    return build


def test_the_example_critic_target_and_reward_head_do_what_the_page_says(example_agent):
    agent = example_agent(
        "agent=cautious agent.critic=residual_critic.Critic "
        "agent.critic_options.expansion=3 extractor=rewarded"
    )
    assert [(type(critic).__name__, critic.blocks[1][1].out_features) for critic in agent.critics] == [
        ("Critic", 192)
    ] * 5
    assert agent.next_value(torch.tensor([[1.0], [3.0], [5.0]])) == 3 - 0.75 * 2
    before = agent.extractor.reward_head.weight.clone()
    losses = [agent.update()["loss/extra"] for _ in range(30)]
    assert losses[-1] < losses[0] and not agent.extractor.reward_head.weight.equal(before)


def test_the_example_resets_come_when_they_are_due(example_agent):
    agent, steps = example_agent("agent=shrinking agent.every=4 extractor=dummy"), []
    for _ in range(9):
        agent.update()
        steps.append(int(agent.critic_optimizer.state_dict()["state"][0]["step"]))
        assert agent.targets.weights[0].equal(agent.critics.weights[0]) == (steps[-1] == 0)
    assert steps == [1, 2, 3, 0, 1, 2, 3, 0, 1]


def test_the_examples_of_parts_are_short_and_use_public_names():
    names = ("residual_critic", "cautious", "shrinking", "rewarded")
    examples = [
        block for block in blocks("extending.md") if block.startswith(tuple(f"# {n}.py" for n in names))
    ]
    assert [block.count("\n") < 25 for block in examples] == [True] * 4
    imported = set(re.findall(r"ofenet_exp\.([\w.]+)", "".join(examples)))
    assert imported == {"interfaces", "agents.redq", "extractors.ofenet"}


def test_the_example_experiment_plans(tmp_path):
    (tmp_path / "experiment").mkdir()
    (tmp_path / "experiment/rates.yaml").write_text(blocks("experiments.md")[0])
    assert (
        "12 runs in 4 arms"
        in plan(tmp_path, "experiment=rates", source=ConfigSource(extra=tmp_path)).describe()
    )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]


def test_no_example_takes_the_place_of_a_built_in_file():
    names = [block.partition("\n")[0].removeprefix("# ") for block in blocks("extending.md")]
    assert [name for name in names if (CHECKOUT / name).exists()] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_source_files_that_a_page_names_exist(page):
    named = re.findall(r"`(\w+/[\w/]+\.(?:py|sh))`", page.read_text())
    assert [
        name for name in named if not any(CHECKOUT.glob(name)) and not any(CHECKOUT.glob(f"*/{name}"))
    ] == []


def first_table(page, header):
    """Each row's cells."""
    text = (CHECKOUT / "docs" / page).read_text()
    return [
        line.split("|")[1:]
        for line in text[text.index(header) :].lstrip().partition("\n\n")[0].splitlines()[2:]
    ]


@pytest.mark.parametrize(
    ("page", "group"), [("configuration.md", "env"), ("agents.md", "agent"), ("experiments.md", "experiment")]
)
def test_a_page_lists_just_the_choices_that_there_are(page, group):
    listed = (re.findall(r"`(\w+)`", row[0]) for row in first_table(page, f"\n\n| `{group}` |"))
    assert set().union(*listed) == choices_of(group)


@pytest.mark.parametrize("group", ["agent", "extractor", "optim", "launcher"])
def test_the_table_of_groups_lists_just_the_choices_that_there_are(group):
    (cell,) = (row[1] for row in first_table("configuration.md", "| Group |") if f"`{group}`" in row[0])
    assert set(re.findall(r"`(\w+)`", cell)) == choices_of(group)


def test_the_architecture_names_every_package():
    listed = {
        name for row in first_table("architecture.md", "| Package |") for name in re.findall(r"\w+", row[0])
    }
    assert listed - {"cli"} == {path.parent.name for path in CHECKOUT.glob("ofenet_exp/*/__init__.py")} - {
        "conf"
    }
