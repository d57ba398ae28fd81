"""Where a setting's value comes from: files, presets and constructors."""

import pytest
import yaml
from support import CHECKOUT, TEAMS, plan

from ofenet_exp.basics.errors import UsageError
from ofenet_exp.cli import main
from ofenet_exp.config import dotted_keys
from ofenet_exp.config.classes import section_signature
from ofenet_exp.config.source import ConfigSource


def test_rates_follow_optim_lr_and_tasks_bring_their_sizes(tmp_path):
    config = plan(tmp_path, "env=hopper", "optim.lr=0.01", "agent.alpha_lr=0.5").shared
    assert (config["extractor"]["lr"], config["agent"]["alpha_lr"]) == (0.01, 0.5)
    assert (config["agent"]["hidden"], config["agent"]["batch_size"]) == ([256, 256], 256)
    assert (config["extractor"]["layers"], config["extractor"]["units"]) == (6, 40)
    entropies = [
        run.config["agent"]["target_entropy"] for run in plan(tmp_path, "env=hopper", "agent=redq,sac").runs
    ]
    assert entropies == [-1, -3]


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


def test_cfg_job_shows_the_composed_settings(capsys):
    assert (
        main(["launch", "extractor=dummy", "extractor.units=3", "agent=sac", "--cfg", "job", "--resolve"])
        == 0
    )
    config = yaml.safe_load(capsys.readouterr().out)
    assert (config["agent"]["utd"], config["agent"]["hidden"], len(config["extractor"])) == (1, [64, 64], 1)


def save(root, name, text):
    (root / name).parent.mkdir(exist_ok=True)
    (root / name).write_text(text)
    return ConfigSource(extra=root)


@pytest.mark.parametrize(
    "top",
    ["# @package _global_\n", "\ufeff# @package _global_\r\n", "---\n# mine\n# @package _global_\n", ""],
)
def test_an_experiment_works_whatever_became_of_its_header(tmp_path, top):
    text = "defaults:\n  - override /agent: td3\nname: x\nstudy:\n  overrides: [seed=range(3)]\n"
    planned = plan(tmp_path, "experiment=mine", source=save(tmp_path, "experiment/mine.yaml", top + text))
    assert (planned.sweep.name, len(planned.runs), planned.shared["agent"]["policy_delay"]) == ("x", 3, 2)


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


def test_one_sweep_gives_each_agent_its_own_defaults(tmp_path):
    runs = plan(tmp_path, "agent=redq,td3,ppo", "extractor=ofenet,dummy").runs
    assert [run.config["env"]["num_envs"] for run in runs] == [1, 1, 1, 1, 4, 4]
    # The report needs a step at which all have been evaluated.
    shortest = min(run.config["train"]["steps"] for run in runs)
    assert all(shortest % run.config["train"]["eval_every"] == 0 for run in runs)


def test_the_benchmark_tasks_get_the_papers_settings(tmp_path):
    td3, ppo, a2c = (run.config for run in plan(tmp_path, "env=hopper", "agent=td3,ppo,a2c").runs)
    assert (td3["agent"]["hidden"], td3["agent"]["batch_size"], td3["optim"]["lr"]) == ([400, 300], 100, 1e-3)
    assert (ppo["agent"]["hidden"], ppo["agent"]["rollout_steps"], ppo["optim"]["lr"]) == (
        [64, 64],
        2048,
        3e-4,
    )
    assert (a2c["optim"]["_target_"], a2c["optim"]["lr"]) == ("torch.optim.RMSprop", 7e-4)
    assert td3["extractor"]["batch_size"] == ppo["extractor"]["batch_size"] == 256


def test_a_users_files_and_words_win_over_an_agents_defaults(tmp_path):
    files = {
        "agent/mine.yaml": "defaults: [td3, _self_]\ngamma: 0.5\n",
        "env/mine.yaml": "id: Pendulum-v1\npreset: {lr: 3.0e-4}\n",
        "experiment/mine.yaml": "# @package _global_\ntrain: {steps: 777}\n",
        "experiment/short.yaml": "# @package _global_\ndefaults:\n  - override /optim: adam\n"
        "env: {preset: {steps: 888}}\n",
        "env/heavy.yaml": "defaults: [pendulum, _self_]\nkwargs: {g: 12}\npreset: {eval_every: 4}\n",
        "extractor/wide.yaml": "# @package _global_\ndefaults: [dummy@extractor]\nagent: {hidden: [9]}\n",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)

    def settings(*overrides):
        return plan(tmp_path, *overrides, source=ConfigSource(extra=tmp_path)).shared

    assert settings("agent=mine")["agent"]["gamma"] == 0.5
    on_my_task = settings("agent=td3", "env=mine")
    assert (on_my_task["optim"]["lr"], on_my_task["agent"]["hidden"]) == (3e-4, [400, 300])
    assert settings("agent=ppo", "experiment=mine")["train"]["steps"] == 777
    short = settings("agent=a2c", "experiment=short")
    assert (short["train"]["steps"], short["optim"]["_target_"]) == (888, "torch.optim.Adam")
    heavy = settings("agent=ppo", "env=heavy")
    assert (heavy["train"]["steps"], heavy["train"]["eval_every"], heavy["agent"]["gamma"]) == (
        100_000,
        4,
        0.95,
    )
    assert settings("extractor=wide")["agent"]["hidden"] == [9]
    assert settings("agent=a2c", "optim=adam")["optim"]["_target_"] == "torch.optim.Adam"


@pytest.mark.parametrize(
    ("group", "base", "key"),
    [("extractor", "ofenet", "units"), ("optim", "adam", "weight_decay"), ("agent", "redq", "utd")],
)
def test_values_by_task_and_presets_work_in_every_group(tmp_path, group, base, key):
    text = f"defaults: [{base}, _self_]\n{key}: {{_default_: 3, hopper: 5}}\n"
    text += "_preset_: {steps: {hopper: 11_000}, eval_every: 7}\n"
    source = save(tmp_path, f"{group}/mine.yaml", text)
    runs = plan(tmp_path, f"{group}=mine", "env=pendulum,hopper", source=source).runs
    found = [
        (r.config[group][key], r.config["train"]["steps"], r.config["train"]["eval_every"]) for r in runs
    ]
    assert found == [(3, 2_500, 250), (5, 11_000, 7)]


def test_the_agents_preset_wins_over_the_extractors_and_the_command_line_over_both(tmp_path):
    save(tmp_path, "agent/mine.yaml", "defaults: [sac, _self_]\n_preset_: {steps: {pendulum: 600}}\n")
    text = "defaults: [dummy, _self_]\n_preset_: {steps: {pendulum: 700}, log_every: {pendulum: 9}}\n"
    source, mine = save(tmp_path, "extractor/mine.yaml", text), ("agent=mine", "extractor=mine")
    train = plan(tmp_path, *mine, source=source).shared["train"]
    assert (train["steps"], train["log_every"]) == (600, 9)
    assert plan(tmp_path, *mine, "env.preset.steps=800", source=source).shared["train"]["steps"] == 800


def test_cfg_job_shows_the_keys_that_only_a_constructor_has(own_conf, capsys):
    words = ["launch", "--config-dir", str(own_conf.extra), "extractor=fourier", "--cfg", "job"]
    assert (
        main([*words, "-p", "extractor"]) == main([*words, "extractor.scale=2", "-p", "extractor.scale"]) == 0
    )
    assert capsys.readouterr().out == "_target_: toy_parts.Fourier\nfeatures: 4\nscale: 1.0\n2\n"


OWN_FILES = [
    path
    for group in ("agent", "extractor")
    for path in sorted(CHECKOUT.glob(f"conf/{group}/*.yaml"))
    if "_target_" in path.read_text() and path.stem not in ("ddpg", "rainbow")  # which vary another's class
]


@pytest.mark.parametrize("path", OWN_FILES, ids=lambda path: path.stem)
def test_a_classs_own_file_has_its_constructors_defaults(capsys, path):
    group, env = path.parent.name, "pettingzoo" if path.stem in TEAMS else "hopper"
    assert (
        main(["launch", f"env={env}", f"{group}={path.stem}", "--cfg", "job", "--resolve", "-p", group]) == 0
    )
    section = yaml.safe_load(capsys.readouterr().out)
    defaults = section_signature(group, section).defaults
    by_task = ("target_dim", "target_entropy")
    section |= {key: None for key in section if key.endswith("_options") and not section[key]}
    differing = [key for key in defaults if section[key] != defaults[key] and key not in by_task]
    assert differing == []


def test_the_built_in_files_resolve_without_omegaconf(tmp_path, monkeypatch):
    """It takes ten times as long as all the rest of planning a run."""
    monkeypatch.setattr(dotted_keys, "OmegaConf", None)
    assert len(plan(tmp_path, "agent=sac,td3,ppo").runs) == 3
