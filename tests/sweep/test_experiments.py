"""Experiments, and the ablations that they use."""

import contextlib
import csv

import pytest
import torch
from parts import fill, make_agent, make_setup
from support import CHECKOUT, TINY, assert_same_run, choices_of, plan, train_here, train_planned
from torch.utils.flop_counter import FlopCounterMode

from ofenet_exp import load_policy
from ofenet_exp.basics.errors import UsageError
from ofenet_exp.config.source import ConfigSource
from ofenet_exp.config.widen import count_parameters
from ofenet_exp.extractors.ofenet import OFENet
from ofenet_exp.report.publish import write_report
from ofenet_exp.training.trainer import Trainer

RUNS_AND_ARMS = {
    "grid": (65, 13),
    "hiro_ant_maze": (15, 3),
    "modern": (175, 7),
    "paper_ablations": (65, 13),
    "paper_redq": (100, 4),
    "paper_table": (150, 6),
    "pybullet": (60, 2),
    "record": (30, 2),
    "record_1m": (75, 3),
    "small_ablations": (12, 4),
    "small_precision": (10, 2),
    "small_ant": (6, 2),
    "small_baseline": (6, 2),
    "small_effect": (10, 2),
    "small_full_redq": (9, 3),
    "small_modern": (25, 5),
    "small_pybullet": (6, 2),
    "small_redq": (9, 3),
}
# Small sizes, for the keys that no study varies.
BRIEF = [text for text in TINY if not text.startswith(("extractor.units", "train.steps"))] + [
    "train.steps=23",
    "agent.rollout_steps=2",
    "agent.critic_hidden=[16,16]",
]


def train_and_report(root, *overrides):
    planned = plan(root, *overrides)
    for run in planned.runs:
        assert train_planned(run).status()["state"] == "finished"
    planned.study.write_names(planned.sweep)
    with write_report([planned.sweep]).with_name("differences.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    return {row["baseline"] for row in rows}, [row["method"] for row in rows]


@pytest.mark.slow
@pytest.mark.parametrize("name", sorted(choices_of("experiment") - {"record_search"}))
def test_every_experiment_plans_and_each_of_its_arms_trains(tmp_path, name):
    full = plan(tmp_path, f"experiment={name}", "agent.buffer_size=1e5")
    assert (full.sweep.name, len(full.runs)) == (name, RUNS_AND_ARMS[name][0])
    one_task = [f"env={full.shared['origin']['choices']['env']}", f"env.id={full.shared['env']['id']}"]
    brief = plan(tmp_path, f"experiment={name}", *one_task, "seed=0", *BRIEF, "extractor.pretrain_steps=2")
    assert len(brief.runs) == RUNS_AND_ARMS[name][1]
    for planned in brief.runs:
        assert train_planned(planned).status()["state"] == "finished"


def gflop_a_step(root, *words):
    sizes = ["env=paper_halfcheetah", "backend=autograd", "precision=float32", "agent.buffer_size=99"]
    (run,) = plan(root, *words, *sizes).runs
    with contextlib.closing(Trainer(run.config, torch.device("cpu"), 99, pytest.fail)) as trainer:
        trainer.interact(learning=False)
        with FlopCounterMode(display=False) as counter:
            trainer.agent.update(), trainer.agent.update()  # the actor's comes with every second one
    return counter.get_total_flops() / 2e9


@pytest.mark.slow
def test_the_record_search_plans_and_its_dearest_trials_cost_under_half_of_flashsac(tmp_path):
    assert len(plan(tmp_path, "experiment=record_search").runs) == 16  # a batch of trials, on two tasks
    dearest = "agent.head=categorical agent.critic_options.norm=batch agent.recency=null agent.utd=2"
    trial = ["experiment=record_search", "search.trials=null", *dearest.split()]
    costs = [gflop_a_step(tmp_path, *trial, f"extractor={name}") for name in ("ofenet", "sale")]
    assert max(costs) < gflop_a_step(tmp_path, "agent=flashsac") / 2


def test_the_record_tests_the_searchs_best_trial_on_other_seeds(tmp_path):
    with (CHECKOUT / "docs/results/record_trials.csv").open() as file:
        finished = [trial for trial in csv.DictReader(file) if trial["state"] == "finished"]
    best = max(finished, key=lambda trial: float(trial["score"]))
    picks = [f"{key}={value}" for key, value in best.items() if key.startswith(("agent.", "extractor"))]
    task = ["env=gym", "env.id=Hopper-v4"]
    (tuned,) = plan(tmp_path, "experiment=record_search", "search.trials=null", *picks, *task).runs
    tested = plan(tmp_path, "experiment=record", "~study.arms.sale", "study.baseline=narrow", *task).runs
    assert len(tested) == 3
    for run in tested:
        assert run.config["seed"] != tuned.config["seed"]
        for group in ("agent", "extractor", "optim", "precision"):
            assert run.config[group] == tuned.config[group]


def test_the_long_record_has_the_short_ones_arms_and_flashsac_as_it_ships(tmp_path):
    def settings(*words):
        runs = plan(tmp_path, *words, "env=gym", "env.id=Hopper-v4", "seed=0", "train.steps=1e6").runs
        return [[run.config[group] for group in ("agent", "extractor", "optim", "train")] for run in runs]

    assert settings("experiment=record_1m") == settings("experiment=record") + settings("agent=flashsac")


@pytest.mark.slow
def test_the_report_has_the_studys_names_order_and_baseline(tmp_path):
    edits = ["~study.arms.mlp", "study.baseline=plain", "study.arms.frozen.name=Ice"]
    baseline, others = train_and_report(
        tmp_path, "experiment=paper_ablations", "env=pendulum", "seed=0", *BRIEF, *edits
    )
    assert baseline == {"SAC"}
    assert others == [
        "SAC+OFENet",
        "SAC+OFENet no BN",
        "Ice",
        "SAC+OFENet no aux",
        "SAC same parameters",
        "SAC+OFENet ResNet",
        "SAC+OFENet fixed alpha",
        *(f"SAC+OFENet resized (extractor.units={units})" for units in (5, 10, 20, 80)),
    ]


def test_an_overridden_arm_loses_its_name(tmp_path):
    overrides = ["experiment=small_effect", "agent=droq", "env=pendulum", "seed=0", *BRIEF]
    assert train_and_report(tmp_path, *overrides) == ({"extractor=dummy"}, ["extractor=ofenet"])


def test_an_edited_arms_file_is_kept(tmp_path):
    planned = plan(tmp_path, "experiment=small_effect")
    planned.sweep.mkdir()
    (planned.sweep / "arms.yaml").write_text("baseline: mine\n")
    planned.study.write_names(planned.sweep)
    assert (planned.sweep / "arms.yaml").read_text() == "baseline: mine\n"


def test_an_experiment_in_hydras_own_style(tmp_path):
    (tmp_path / "experiment").mkdir()
    (tmp_path / "experiment/mine.yaml").write_text(
        "# @package _global_\ndefaults:\n  - override /agent: sac\nextractor:\n  units: 5\n"
        "hydra:\n  sweeper:\n    params:\n      seed: 0,1\n      extractor: ofenet,dummy\n"
    )
    runs = plan(tmp_path, "+experiment=mine", "seed=7", source=ConfigSource(extra=tmp_path)).runs
    found = [
        (run.config["seed"], run.config["agent"]["utd"], run.config["extractor"].get("units")) for run in runs
    ]
    assert found == [(7, 1, 5), (7, 1, None)]


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("study.baseline=plane", "Did you mean plain"),
        ("study.basline=plain", "for a key that"),
        ("study.overrides=3", "study.overrides: Input should be a valid list"),
        ("agent.widen_to_match=ofnet", "name an extractor"),
        ("experiment=grid,pybullet", "Launch once for each"),
    ],
)
def test_a_bad_study_is_refused(tmp_path, override, message):
    with pytest.raises(UsageError, match=message):
        plan(tmp_path, "experiment=small_effect", override)


def test_the_widened_agent_has_ofenets_parameter_count(tmp_path):
    (with_ofenet,) = plan(tmp_path, "env=ant", "agent=sac").runs
    (widened,) = plan(tmp_path, "env=ant", "agent=sac", "extractor=dummy", "agent.widen_to_match=ofenet").runs

    def by_hand(width):
        actor = 106 * width + (width + 1) * width + (width + 1) * 16
        return actor + 2 * (114 * width + (width + 1) * width + width + 1) + 1

    width = widened.config["agent"]["hidden"][0]
    assert (
        by_hand(width - 1)
        < count_parameters(with_ofenet.config, with_ofenet.checked.spaces)
        <= by_hand(width)
    )


@pytest.mark.parametrize("block", ["mlp", "resnet"])
def test_other_blocks_reach_the_same_widths(block):
    net = OFENet(make_setup(5, 2), layers=3, units=4, block=block)
    z = net.encode(torch.ones(1, 5))
    assert (z.shape[1], net.encode_action(z, torch.ones(1, 2)).shape[1]) == (17, 31)


def test_a_silent_residual_branch_passes_its_input_on():
    net = OFENet(make_setup(2, 1), layers=3, units=1, block="resnet", batch_norm=False, activation="relu")
    for parameter in net.parameters():
        parameter.data.zero_()
    assert net.encode(torch.tensor([[3.0, -1.0]])).tolist() == [[3, 0, 0, 0, 0]]


def test_without_its_loss_ofenet_and_its_batch_norm_learn_from_the_critics():
    agent = make_agent(ofenet={"aux_loss": False}, utd=3)
    fill(agent, 30)
    linear, norm, _ = agent.extractor.state_branch.layers[0]
    before = linear.weight.clone()
    assert "loss/aux" not in agent.update()
    assert not torch.equal(linear.weight, before)
    assert (norm.num_batches_tracked, norm.training) == (3, False)


@pytest.mark.parametrize(
    "ablation", ["extractor.aux_loss=false", "extractor.block=resnet", "agent.learn_alpha=false"]
)
def test_ablations_resume_exactly_and_their_policies_load(tmp_path, ablation):
    train_here(tmp_path, ablation, stop_after=60)
    run = train_here(tmp_path, ablation)
    assert_same_run(run, train_here(tmp_path / "twin", ablation))
    assert load_policy(run.path)([1, 0, 0]).shape == (1,)
