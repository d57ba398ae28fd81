"""settings.tex, and the number of weights."""

import re
import subprocess

import pytest
from report_inputs import AWKWARD_LABELS, compiled, make_run, needs, rising, write_scores
from support import TESTS, TINY, plan, train_planned

from ofenet_exp.basics.errors import UsageError
from ofenet_exp.config.source import ConfigSource
from ofenet_exp.config.widen import count_parameters
from ofenet_exp.report.documents.csv_files import render_csv_files
from ofenet_exp.report.documents.settings import render_settings
from ofenet_exp.report.findings import analyse
from ofenet_exp.report.inputs.weights import count_weights
from ofenet_exp.report.output import write_files
from ofenet_exp.report.publish import write_report
from ofenet_exp.sweep.relaunch import prepare_again


def tables_of(*paths):
    """Each float's rows, by their first cell."""
    text = render_settings(analyse(paths))["settings.tex"]
    text = re.sub(r"\\raggedright |\\allowbreak\{\}", "", text).replace(r"\_", "_")
    floats = (re.findall(r"(.*) \\tabularnewline", each) for each in text.split(r"\begin{table}")[1:])
    return [{row.split(" & ")[0]: row.split(" & ")[1:] for row in rows} for rows in floats]


def test_each_setting_stands_once_under_the_methods_and_tasks_that_have_it(tmp_path):
    for env, hidden in (("A", 64), ("B", 256), ("C", 256)):
        make_run(tmp_path, 0, rising(1), env=env, untyped={"agent.hidden": hidden})
        status = {"weights": {"total": 1000 + hidden, "extractor": 0}}
        make_run(
            tmp_path,
            0,
            rising(1),
            status=status,
            env=env,
            extractor="dummy",
            untyped={"agent.hidden": hidden},
        )
    theirs = write_scores(tmp_path / "s.csv", {("CSV", "A"): [1]})
    differing, of_some, shared, weights = tables_of(tmp_path, theirs)
    assert differing == {
        "Setting": ["extractor=dummy", "extractor=ofenet"],
        "Feature extractor": ["none", "OFENet"],
    }
    (_, _), (heading, _), *rows = of_some.items()
    assert "extractor=ofenet" in heading and rows == [("Extractor layers", ["6"])]
    assert shared == {
        "Setting": ["Value"],
        "Algorithm": ["REDQ"],
        "Updates per step": ["20"],
        "Hidden layers": ["64 on A; 256 on B and C"],
        "Optimiser": ["Adam"],
        "Learning rate": ["0.0003"],
        "Environment steps": ["1,000"],
        "Actions in evaluation": ["deterministic"],
    }
    assert weights["extractor=dummy"] == ["1,064 (0)", "1,256 (0)", "1,256 (0)"]
    assert weights["extractor=ofenet"] == ["unknown"] * 3
    assert render_settings(analyse([tmp_path / "s.csv"])) == {}


def test_keys_that_nobody_listed_get_words_and_classes_lose_their_paths(tmp_path):
    settings = {
        "agent.critic_options": {"n_blocks": 2, "norm": True},
        "agent.actor": "my_nets.residual.Wide",
        "agent.critic": "hyperspherical",
        "agent.warm_lr": 1e-5,
        "agent.warm": {"lr": 2},
        "agent.reset_every": None,
        "env.train_wrappers": [
            {"_target_": "gymnasium.wrappers.ClipReward", "max_reward": 1.0},
            "mine.Noisy",
        ],
    }
    make_run(tmp_path, 0, rising(1), untyped=settings)
    shared, _ = tables_of(tmp_path)
    expected = {
        "Critic number of blocks": "2",
        "Critic norm": "yes",
        "Actor's network": "Wide",
        "Critics' network": "hyperspherical",
        "Warm learning rate (agent.warm_lr)": "1e$-$5",
        "Warm learning rate (agent.warm.lr)": "2",
        "Wrappers in training": "ClipReward (max_reward 1), Noisy",
    }
    assert {key: shared[key][0] for key in expected} == expected
    assert not [key for key in shared if "reset" in key.lower()]


def test_two_classes_of_one_name_never_pass_for_a_shared_setting(tmp_path):
    for module in "ab":
        make_run(tmp_path, 0, rising(1), typed={"agent._target_": f"{module}.Mine"})
    assert tables_of(tmp_path)[0]["Algorithm"] == ["a.Mine", "b.Mine"]


def test_a_report_replaces_or_removes_only_its_own_settings_and_references(tmp_path):
    make_run(tmp_path / "sweep", 0, rising(1), env="E")
    (tmp_path / "paper.csv").write_text("method,env,step,mean\nX,E,1000,5\n")
    findings, out = analyse([tmp_path / "sweep", tmp_path / "paper.csv"]), tmp_path / "out"
    page = {"index.html": b'name="generator" content="ofenet report"'}
    texts = render_settings(findings) | render_csv_files(findings)
    full = page | {name: texts[name].encode() for name in ("settings.tex", "references.csv")}
    for files in (full, full, page):
        write_files(out, files, (), [])
        assert {path.name for path in out.iterdir()} == set(files)
    (out / "settings.tex").write_text("mine")
    write_files(out, page, (), [])
    with pytest.raises(UsageError, match="is not from a report"):
        write_files(out, full, (), [])
    assert (out / "settings.tex").read_text() == "mine"


def test_a_run_records_the_weights_that_its_checkpoint_also_gives(tmp_path):
    (planned,) = plan(tmp_path, *TINY, "train.steps=22", "extractor.pretrain_steps=1").runs
    run = train_planned(planned)
    trials = analyse([run.path]).comparison.trials
    # Two dense layers of 4 units with batch norm in each branch, from 3 and from 11 + 1 inputs, and the head.
    extractor = sum((inputs + 1 + 2) * 4 for inputs in (3, 7, 12, 16)) + (20 + 1) * 3
    actor, critic = 12 * 8 + 9 * 8 + 9 * 2, 21 * 8 + 9 * 8 + 9
    assert count_weights(trials) == (extractor + actor + 3 * critic + 1, extractor, True)
    recorded = count_weights(trials)
    run.update(weights=None)
    assert count_weights(trials) == recorded
    for path in run.checkpoints_path.glob("*.safetensors"):
        path.write_bytes(b"\xff" * 99)
    assert count_weights(trials) is None


@pytest.mark.slow
def test_the_runs_of_an_earlier_release_have_the_weights_that_torch_counts():
    for arm in (TESTS / "stored/5f0f7be/runs").iterdir():
        weights = count_weights(analyse([arm]).comparison.trials)
        assert weights.exact == (not arm.name.startswith("slider"))
        if weights.exact:
            (planned,) = prepare_again(ConfigSource(), arm, [])[0].runs
            assert weights.total == count_parameters(planned.config, planned.checked.spaces), arm.name


@pytest.mark.slow
@needs("pdflatex", "pdftotext")
def test_a_large_sweep_with_formulas_and_published_means_compiles_within_the_page(tmp_path):
    for place, label in enumerate([*AWKWARD_LABELS, "x" * 90, "a/long/path" * 40]):
        for env in "AB":
            many = {f"agent.some_long_setting_{key}": [key, place] * (key % 5) for key in range(50)}
            make_run(
                tmp_path / "sweep",
                0,
                rising(place),
                env=env,
                typed={"agent.utd": place},
                untyped={"agent.note": label, **many},
            )
    (tmp_path / "sweep/arms.yaml").write_text(
        "arms:\n  agent.utd=8: !math Ours, $\\lambda = \\frac{1}{2},\\ z \\in \\mathbb{R}^{d}$ & more\n"
        "envs: {B: !math '$B_{\\text{hard}}$'}"
    )
    (tmp_path / "paper.csv").write_text("method,env,step,mean,std\nR&D,A,1e6,5,1\n")
    out = write_report([tmp_path / "sweep", tmp_path / "paper.csv"], tmp_path / "out").parent
    packages = re.search(r"% Needs (.*)\.", (out / "settings.tex").read_text())[1]
    text = compiled(out, packages, "table", "settings")
    assert all(words in text for words in ("=SUM(A1)", "λ", "R&D (published)", "Trainable weights"))
    assert "λ" in subprocess.check_output(["pdftotext", out / "curves.pdf", "-"], text=True, errors="replace")
