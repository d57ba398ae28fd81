"""What wandb would draw: a saved view's filters and grouping, applied to the runs that the server holds."""

import json
from collections import defaultdict

from mirrored_runs import uid


def section(view):
    return json.loads(view["spec"])["section"]


def only_view(server):
    (view,) = server.views.values()
    return section(view)


def panels(view):
    return [panel["config"] for section in view["panelBankConfig"]["sections"] for panel in section["panels"]]


def scores(view):
    (table,) = [panel["value"] for panel in panels(view) if "value" in panel]
    return table


def _value(run, key):
    """A path that a run lacks is null, and all such runs fall into one group."""
    if key["section"] == "run":
        return run.fields.get({"group": "groupName"}.get(key["name"], key["name"]))
    assert key["section"] == "config"
    found = json.loads(run.fields["config"])
    for part in key["name"].split("."):
        found = found.get(part) if isinstance(found, dict) else None
    return found if found is None or isinstance(found, str) else json.dumps(found)


def _passes(run, rule):
    if "filters" in rule:
        return all(_passes(run, each) for each in rule["filters"])
    assert rule["op"] == "IN" and not rule.get("disabled")
    return _value(run, rule["key"]) in rule["value"]


def curves(server, view):
    """The ids of the runs that each curve averages, by the values in its legend."""
    (runset,) = view["runSets"]
    found = defaultdict(set)
    for name, run in server.runs.items():
        if _passes(run, runset["filters"]):
            found[tuple(_value(run, key) for key in runset["grouping"])].add(name)
    return found


def drawn(server):
    """For each view's title, its curves."""
    return {
        view["displayName"]: sorted(map(sorted, curves(server, section(view)).values()))
        for view in server.views.values()
    }


def one_for_each_arm(runs):
    arms = {run.arm for run in runs}
    return sorted(sorted(uid(run) for run in runs if run.arm == arm) for arm in arms)
