"""The arms' names and order, the YAML file that changes them, and the choice of a baseline."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import yaml

from ofenet_exp.basics.errors import UsageError, suggest
from ofenet_exp.report.inputs.formulas import Formulas, fault_in
from ofenet_exp.report.inputs.sheets import read_text
from ofenet_exp.report.inputs.trials import Trial, clean_label
from ofenet_exp.runs.naming import natural_order

ARMS_FILE = "arms.yaml"
_PLAIN_ARM = "extractor=dummy"
_MATH = "!math"
_SHAPE = "Write `arms:` and under it, indented, lines such as `extractor=dummy: REDQ`."


@dataclass(frozen=True)
class ArmsFile:
    path: Path | None = None
    labels: dict[str, str] = field(default_factory=dict)  # by selector, in order; "" keeps the name
    baseline: str | None = None
    envs: dict[str, str] = field(default_factory=dict)  # new names, by the old
    formulas: Formulas = field(default_factory=Formulas)


@dataclass(frozen=True)
class Lineup:
    trials: list[Trial]  # under their final names
    methods: list[str]
    former_names: dict[str, str]  # to the final name
    notes: list[str]


def read_arms_file(path: Path) -> ArmsFile:
    # Nodes rather than values: they know their lines, and a label such as `no` or `1e-3` stays text.
    try:
        root = yaml.compose(read_text(path).expandtabs(2), yaml.SafeLoader)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        raise UsageError(
            f"{path}, line {mark.line + 1 if mark else 1}: this is not valid YAML "
            f"({getattr(error, 'problem', 'it has a control character')}). Quote any name with signs."
        ) from error

    marked: set[str] = set()

    def problem(node: yaml.Node, text: str) -> UsageError:
        return UsageError(f"{path}, line {node.start_mark.line + 1}: {text}")

    def text(node: yaml.Node) -> str:
        if not isinstance(node, yaml.ScalarNode):
            raise problem(node, f"expected a name. Put quotes around one with brackets or colons. {_SHAPE}")
        label = "" if node.tag.endswith(":null") else clean_label(node.value)
        if node.tag == _MATH:
            # In double quotes, YAML reads the start of \tau as a tab.
            escaped = node.style == '"' and not node.value.isprintable()
            if fault := "put it in single quotes" if escaped else fault_in(label):
                raise problem(node, f"{label} is marked {_MATH}, but {fault}.")
            marked.add(label)
        elif node.tag.startswith("!"):
            raise problem(node, f"the only tag is {_MATH}, not {node.tag}. Quote a name that starts with !.")
        return label

    def entries(node: yaml.Node) -> list[tuple[yaml.Node, yaml.Node | None]]:
        if isinstance(node, yaml.SequenceNode):
            return [entry for item in node.value for entry in entries(item)]
        return node.value if isinstance(node, yaml.MappingNode) else [(node, None)] * bool(text(node))

    sections: dict[str, yaml.Node] = {}
    for key, value in entries(root) if root else ():
        name = text(key).lower()
        if value is None or name not in ("arms", "baseline", "envs") or name in sections:
            raise problem(
                key, f"unexpected {text(key)!r}. The keys are arms, baseline and envs, once each. {_SHAPE}"
            )
        sections[name] = value

    def names(section: str) -> dict[str, str]:
        labels: dict[str, str] = {}
        for key, value in entries(sections[section]) if section in sections else ():
            if not text(key) or text(key) in labels:
                raise problem(key, f"{text(key)!r} is empty or listed twice. Delete this line.")
            labels[text(key)] = text(value) if value else ""
        return labels

    labels, envs = names("arms"), {old: new for old, new in names("envs").items() if new}
    baseline = text(sections["baseline"]) or None if "baseline" in sections else None
    return ArmsFile(path, labels, baseline, envs, Formulas(frozenset(marked)))


def selects(selector: str, trial: Trial) -> bool:
    """Whether the selector is the arm's name, or `key=value` words that all hold for it."""
    named = dict(word.partition("=")[::2] for word in trial.method.split() if "=" in word)
    facts = {**named, **trial.settings}
    wanted = [word.partition("=")[::2] for word in selector.split()]
    return selector == trial.method or all(key in facts and _same(facts[key], value) for key, value in wanted)


def _same(first: str, second: str) -> bool:
    try:
        return float(first) == float(second)  # 3e-4 is stored as 0.0003
    except ValueError:
        return first.lower() == second.lower()


def line_up(trials: Sequence[Trial], arms_file: ArmsFile, published: Collection[str] = ()) -> Lineup:
    """Rename and order the arms. Those that the file does not list follow those that it does."""
    by_name = defaultdict(list)
    for trial in trials:
        by_name[trial.method].append(trial)
    # A CSV's order is its author's; that of run folders means nothing.
    names = sorted(by_name, key=lambda name: natural_order(name) if by_name[name][0].settings else [])
    chosen = {}
    for name, members in by_name.items():
        fitting = [each for each in arms_file.labels if all(selects(each, trial) for trial in members)]
        if fitting:
            chosen[name] = max(fitting, key=lambda each: (each == name, len(each.split())))
    ranks = {selector: rank for rank, selector in enumerate(arms_file.labels)}
    names.sort(key=lambda name: ranks.get(chosen.get(name, ""), len(ranks)))

    uses, renamed = Counter(chosen.values()), {name: name for name in names}
    for name, selector in chosen.items():
        if label := arms_file.labels[selector]:
            rest = " ".join(word for word in name.removeprefix(label).split() if word not in selector.split())
            renamed[name] = f"{label} ({rest})" if uses[selector] > 1 and rest else label
    _refuse_pooling(trials, renamed, arms_file)
    notes = [
        f"{arms_file.path} lists {selector}, which names no arm here.{suggest(selector, names)}"
        for selector, label in arms_file.labels.items()
        if selector not in uses and label not in by_name and selector not in published
    ]
    return Lineup(
        [replace(trial, method=renamed[trial.method]) for trial in trials],
        list(dict.fromkeys(renamed.values())),
        renamed,
        notes,
    )


def _refuse_pooling(trials: Sequence[Trial], renamed: dict[str, str], arms_file: ArmsFile) -> None:
    cells: dict[tuple[str, str], dict[str, list[Trial]]] = defaultdict(lambda: defaultdict(list))
    for trial in trials:
        cells[renamed[trial.method], trial.env][trial.method].append(trial)
    for (label, _), arms in cells.items():
        if len(arms) == 1:
            continue
        # An earlier report's scores.csv already uses the label, but it holds the same evaluations.
        evaluations = [
            {(run.seed, *each) for run in runs for each in run.returns.items()} for runs in arms.values()
        ]
        if label not in arms or not set.intersection(*evaluations):
            raise UsageError(
                f"With {arms_file.path}, {' and '.join(arms)} are both named {label}, "
                "which would pool their seeds. Give each its own name."
            )


def find_arm(lineup: Lineup, wanted: str) -> list[str]:
    """The arms that go by this name now, or did before renaming, or have these settings."""
    wanted = clean_label(wanted)
    if wanted in lineup.methods:
        return [wanted]
    if lineup.former_names.get(wanted) in lineup.methods:
        return [lineup.former_names[wanted]]
    selected = {trial.method for trial in lineup.trials if wanted and selects(wanted, trial)}
    return [name for name in lineup.methods if name in selected or name.casefold() == wanted.casefold()]


def choose_baseline(
    lineup: Lineup, given: str | None, arms_file: ArmsFile, scored: set[str]
) -> tuple[str, list[str]]:
    """The baseline, and a note whenever the report had to pick it."""
    if given is not None:
        found = find_arm(lineup, given)
        if len(found) != 1:
            raise UsageError(
                f"--baseline {given} names {len(found) or 'no'} arms. Give one of: "
                f"{'; '.join(found or lineup.methods)}.{'' if found else suggest(given, lineup.methods)}"
            )
        return found[0], []
    found = find_arm(lineup, arms_file.baseline) if arms_file.baseline else []
    if len(found) == 1:
        return found[0], []
    candidates = [*found, *find_arm(lineup, _PLAIN_ARM), *lineup.methods]
    baseline = next((name for name in candidates if name in scored), candidates[0])
    if arms_file.baseline:
        cause = (
            f"The baseline in {arms_file.path}, {arms_file.baseline}, names {len(found) or 'no'} arms here"
        )
    elif len(lineup.methods) > 1:
        cause = "No baseline was given"
    else:
        return baseline, []
    return baseline, [f"{cause}, so the baseline is {baseline}. Choose another with --baseline."]
