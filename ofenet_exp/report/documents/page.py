"""index.html: one file, with its pictures inside and no script."""

import base64
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import jinja2

from ofenet_exp.report.documents.tables import Table
from ofenet_exp.report.figures.drawing import Look, Picture
from ofenet_exp.report.findings import Findings
from ofenet_exp.report.output import SIGNATURE
from ofenet_exp.report.wording import number, return_decimals


def render_page(
    findings: Findings, tables: Sequence[Table], pictures: Sequence[Picture], looks: Mapping[str, Look]
) -> str:
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["base64"] = lambda data: base64.b64encode(data).decode()
    template = Path(__file__).with_name("page.html.jinja").read_text(encoding="utf-8")
    comparison = findings.comparison
    return environment.from_string(template).render(
        signature=SIGNATURE,
        findings=findings,
        tables=tables,
        pictures=pictures,
        looks=looks,
        decimals={env: return_decimals(comparison, env) for env in comparison.envs},
        number=number,
        pieces=re.compile(r" (?=[\[(])").split,  # a cell may wrap before its interval and its seed count
    )
