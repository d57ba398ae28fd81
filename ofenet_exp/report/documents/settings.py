"""settings.tex: what each method was trained with, and how many weights it has."""

import functools
import math
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence

from ofenet_exp.report.documents.latex import escape, floated, preamble, ruled, typeset
from ofenet_exp.report.documents.setting_words import NONE, key_in_words, value_in_words
from ofenet_exp.report.documents.tables import NOTHING
from ofenet_exp.report.findings import Findings
from ofenet_exp.report.inputs.formulas import Formulas
from ofenet_exp.report.inputs.trials import Trial, clean_label
from ofenet_exp.report.inputs.weights import count_weights
from ofenet_exp.report.output import OPENINGS, SETTINGS_FILE
from ofenet_exp.report.wording import listed

Row = list[str]  # with one cell, a heading
Rows = list[Row]
Values = Mapping[tuple[str, str], str]  # by method and environment
Cells = Mapping[tuple[str, str], Sequence[Trial]]  # by method and environment

_GROUPS = ("agent", "extractor", "optim", "train", "env")
_NOT_OF_THE_METHOD = ("env", "env.id", "env.isolation", "env.replace_limit", "train.log_every")
# A setting that has only this value, or none, is not in use.
_IDLE = {
    "env.api": "gymnasium",
    "env.success": "last",
    "env.action_masks": "no",
    "env.action_repeat": "1",
    "agent.q_bias_episodes": "0",
}
_COLUMNS = 6  # beside the first
_FIRST_SHARE, _NARROW_FIRST_SHARE = 0.4, 0.25  # of the line, beside up to three columns and beside more
_LINE_WIDTH, _FLOAT_HEIGHT = 80, 44  # characters and lines of \footnotesize
_LONGEST_VALUE = 200
_FLOATS_HELD = 15  # LaTeX has room for only so many that are not placed yet


def render_settings(findings: Findings) -> dict[str, str]:
    """The file by its name; nothing for a report on CSVs alone."""
    runs = {key: [t for t in cell.trials if t.folder] for key, cell in findings.comparison.cells.items()}
    cells = {key: trials for key, trials in runs.items() if trials}
    if not cells:
        return {}
    methods, envs = (list(dict.fromkeys(names)) for names in zip(*cells, strict=True))
    differing, shared, of_some = list[Row](), list[Row](), defaultdict[tuple[str, ...], Rows](list)
    for name, values in _settings_in_words(cells):
        by_method = {method: _by_task(values, method, envs) for method in methods}
        users = defaultdict(list)
        for method in filter(by_method.get, methods):
            users[_on_tasks(by_method[method], sum(own == method for own, _ in cells))].append(method)
        if methods in users.values():
            shared.append([name, *users])
        elif values.keys() == cells.keys() and all(len(own) == 1 for own in by_method.values()):
            differing.append([name, *(min(own) for own in by_method.values())])
        else:
            for value, own in users.items():
                of_some[tuple(own)].append([name, value])
    sections = sorted(of_some, key=lambda own: (-len(own), [methods.index(method) for method in own]))
    partial = [row for own in sections for row in ([listed(own)], *of_some[own])]
    weights = [[method, *(_weights(cells.get((method, env))) for env in envs)] for method in methods]
    whose = f"of {methods[0]}" if len(methods) == 1 else "that all methods share"
    formulas = findings.formulas
    floats = [
        *_floats("Settings that differ between the methods.", ["Setting", *methods], differing, formulas),
        *_floats(
            "Further settings, under the methods that have them.", ["Setting", "Value"], partial, formulas
        ),
        *_floats(f"Settings {whose}.", ["Setting", "Value"], shared, formulas),
        *_floats(_weights_caption(weights), ["Method", *envs], weights, formulas),
    ]
    lines = [preamble(formulas)]
    for place, each in enumerate(floats, 1):
        lines += each + [r"\clearpage"] * (place % _FLOATS_HELD == 0)
    return {SETTINGS_FILE: OPENINGS[SETTINGS_FILE] + "\n".join(lines) + "\n"}


def _settings_of(trial: Trial) -> dict[str, str]:
    settings = {**trial.settings, "train.steps": str(trial.target)}
    optimiser = settings.pop("optim._target_", settings.get("optim", ""))
    for group in ("agent", "extractor"):  # a group's choice names a built-in class, unless another was typed
        path = settings.pop(key := f"{group}._target_", None)
        if path and (key in trial.typed or not path.startswith("ofenet_exp.")):
            settings[group] = path
    return {
        key: value
        for key, value in (settings | {"optim": optimiser}).items()
        if key.partition(".")[0] in _GROUPS and key not in _NOT_OF_THE_METHOD
    }


def _settings_in_words(cells: Cells) -> Iterator[tuple[str, Values]]:
    """Each setting that is in use, with its value for each method and task that has it."""
    values: dict[str, dict[tuple[str, str], dict[str, None]]] = defaultdict(lambda: defaultdict(dict))
    for cell, trials in cells.items():
        for key, value in (pair for trial in trials for pair in _settings_of(trial).items()):
            values[key][cell][value] = None
    names = _distinct({key: key_in_words(key) for key in values})
    for key in sorted(values, key=lambda key: (_GROUPS.index(key.partition(".")[0]), "." in key)):
        words = _values_in_words(key, {value for each in values[key].values() for value in each})
        if not all(_is_idle(key, word) for word in words.values()):
            shown = {cell: " or ".join(words[value] for value in own) for cell, own in values[key].items()}
            yield clean_label(names[key]), {cell: _shortened(text) or NONE for cell, text in shown.items()}


def _is_idle(key: str, value: str) -> bool:
    return value in (NONE, _IDLE.get(key)) or (key.startswith("optim.") and value == "no")


def _by_task(values: Values, method: str, envs: Sequence[str]) -> dict[str, list[str]]:
    """Each of the method's values, with the tasks on which it has it."""
    tasks = defaultdict(list)
    for env in (env for env in envs if (method, env) in values):
        tasks[values[method, env]].append(env)
    return tasks


def _on_tasks(tasks: Mapping[str, Sequence[str]], ran_on: int) -> str:
    if [len(own) for own in tasks.values()] == [ran_on]:
        return min(tasks)
    return "; ".join(f"{value} on {listed(own)}" for value, own in tasks.items())


def _distinct(words: Mapping[str, str]) -> dict[str, str]:
    """Where two keys would read alike, each also shows itself."""
    uses = Counter(words.values())
    return {key: f"{text} ({key})" if uses[text] > 1 else text for key, text in words.items()}


def _values_in_words(key: str, values: Collection[str]) -> dict[str, str]:
    """Two classes of one name keep their modules."""
    words = {value: value_in_words(key, value) for value in values}
    uses = Counter(words.values())
    return {
        value: value if uses[text] > 1 and text.isidentifier() and "." in value else text
        for value, text in words.items()
    }


def _shortened(value: str) -> str:
    return clean_label(value if len(value) <= _LONGEST_VALUE else f"{value[:_LONGEST_VALUE]} (cut short)")


def _weights(trials: Sequence[Trial] | None) -> str:
    if not trials:
        return NOTHING
    if not (weights := count_weights(trials)):
        return "unknown"
    return f"{'about ' * (not weights.exact)}{weights.total:,} ({weights.extractor:,})"


def _weights_caption(rows: Rows) -> str:
    caption = (
        "Trainable weights in all and, in parentheses, those of the extractor. "
        "Target networks and running statistics do not count."
    )
    if any(cell.startswith("about") for row in rows for cell in row[1:]):
        caption += " About: counted from an older run's checkpoint, which does not say what was trained."
    return caption


def _floats(caption: str, header: Sequence[str], rows: Rows, formulas: Formulas) -> Iterator[list[str]]:
    """As many as it takes for each to fit a page."""
    blocks = math.ceil((len(header) - 1) / _COLUMNS)
    across, continued = math.ceil((len(header) - 1) / blocks), ""
    for start in range(1, len(header), across) if rows else ():
        top, *body = ([row[0], *row[start : start + across]] for row in (header, *rows))
        share = _FIRST_SHARE if across <= 3 else _NARROW_FIRST_SHARE
        shares = [share, *[(1 - share) / across] * (len(top) - 1)]
        layout = "".join(rf"p{{\dimexpr{share - 0.001:.3f}\linewidth-2\tabcolsep}}" for share in shares)
        for page in _pages(top, body, shares):
            first, *rest = (_row(row, shares, formulas) for row in (top, *page))
            yield floated(typeset(caption + continued, formulas), [ruled(layout, first, rest)])
            continued = " (Continued.)"


def _pages(header: list[str], rows: Rows, shares: Sequence[float]) -> Iterator[Rows]:
    def height(row: list[str]) -> int:
        if len(row) == 1:
            return 1 + math.ceil(len(row[0]) / _LINE_WIDTH)
        return max(
            math.ceil(len(cell) / (share * _LINE_WIDTH)) for cell, share in zip(row, shares, strict=True)
        )

    page: Rows = []
    heading: Rows = []  # the latest, which a new page repeats
    for row in rows:
        if page and sum(map(height, (header, *page, row))) > _FLOAT_HEIGHT:
            yield page[:-1] if page[-1:] == heading else page
            page = [] if len(row) == 1 else [*heading]
        heading = [row] if len(row) == 1 else heading
        page.append(row)
    yield page


def _row(cells: Sequence[str], shares: Sequence[float], formulas: Formulas) -> str:
    if len(cells) == 1:
        text = formulas.render(cells[0], functools.partial(_breakable, width=_LINE_WIDTH / 2), "${}$".format)
        whole = r"p{\dimexpr0.998\linewidth-2\tabcolsep}"
        return rf"\addlinespace\multicolumn{{2}}{{{whole}}}{{\raggedright\bfseries {text}}} \tabularnewline"
    texts = (
        formulas.render(cell, functools.partial(_breakable, width=share * _LINE_WIDTH), "${}$".format)
        for cell, share in zip(cells, shares, strict=True)
    )
    return " & ".join(rf"\raggedright {text}" for text in texts) + r" \tabularnewline"


def _breakable(text: str, width: float) -> str:
    """TeX would let a long key, list or path run into the next column."""
    most = min(12, int(width) - 1)
    piece = re.compile(rf".{{1,{most}}}?(?:[-=/:_+]|[.,](?!\d)|$)|.{{1,{most}}},|.{{{most}}}")
    words = (piece.findall(word) if len(word) > width else [word] for word in text.split(" "))
    return " ".join(r"\allowbreak{}".join(map(escape, pieces)) for pieces in words)
