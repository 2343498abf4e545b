"""The W&B workspace that compares layer types."""

import re
from typing import Any

import pandas as pd
import wandb
import wandb_workspaces.reports.v2 as panels
import wandb_workspaces.workspaces as workspaces

from toyformer.reporting.columns import METRICS, measured_in
from toyformer.reporting.wandb_logging.logs import STEP
from toyformer.runs.results import Results

BARS = ("test/score", "capacity_at_least", "parameters", "state_size", "steps_per_second")


def save_workspace(run: wandb.Run, models: list[Results]) -> str:
    """Save panels over these finished models, with seeds averaged by store. Returns the link."""
    facts = pd.DataFrame([model.summary for model in models])
    # By id, since the group also holds the runs of models that were trained again or left out.
    ids = [model.summary.get("logged_as") for model in models]
    by_store: dict[str, Any] = {
        "max_runs_to_show": len(ids),  # or W&B shows the first ten
        "groupby": "label",
        "groupby_aggfunc": "mean",
        "groupby_rangefunc": "stddev",
    }
    recall = [
        panels.LinePlot(
            title=name,
            x="memories",
            y=[f"recall/{name}"],
            log_x=True,
            log_y=METRICS[name].log is not None,
            **by_store,
        )
        for name in measured_in(pd.concat(model.table for model in models))
    ]
    cost: list[Any] = [
        panels.BarPlot(title=name, metrics=[name], **by_store) for name in measured_in(facts, BARS)
    ]
    cost.append(
        panels.ScatterPlot(
            title="score against state size", x="state_size", y="test/score", log_x=True
        )
    )
    training = [
        panels.LinePlot(title=name, x=STEP, y=[name], **by_store)
        for name in ("train/loss", "val/loss", "val/score")
    ]
    media = ["recall/pictures", "figures/grid"]
    if facts["steps"].max() >= models[0].settings["validate_every"]:
        media.append("val/pictures")
    pictures = [panels.MediaBrowser(media_keys=[key]) for key in media]
    sections: dict[str, list[Any]] = {
        "Recall": recall,
        "Score and cost": cost,
        "Pictures": pictures,
        "Training": training,
    }
    filters = [workspaces.Metric("ID").isin(list(filter(None, ids)))]
    name = re.sub(r"[^\w.-]", " ", run.group)  # W&B takes any symbol, even =, for an emoji
    workspace = workspaces.Workspace(
        entity=run.entity,
        project=run.project,
        name=f"Layer types: {name}",
        sections=[
            workspaces.Section(name=title, panels=own, is_open=True)
            for title, own in sections.items()
        ],
        settings=workspaces.WorkspaceSettings(max_runs=len(ids)),
        runset_settings=workspaces.RunsetSettings(filters=filters),
    )
    return str(workspace.save().url)
