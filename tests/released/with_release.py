"""Trains with the code of 5f0f7be, which must be first on the path. Standard input lists each run's words."""

import functools
import json
import sys
from pathlib import Path

from ofenet_exp.sweep.flags import ConfigSource
from ofenet_exp.training.stretch import train

from ofenet_exp.sweep import conduct

conduct.Composer = functools.cache(conduct.Composer)  # composing takes longer than training
sys.path.append("")
for words in json.load(sys.stdin):
    own = Path("conf").resolve() if "env=slider" in words else None
    (planned,) = conduct.prepare(ConfigSource(extra=own), words)[0].runs
    with planned.run.lock():
        planned.enqueue()
        assert train(planned.run) == "finished"
