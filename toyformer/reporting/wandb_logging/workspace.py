"""The W&B workspace that compares layer types."""

import re
from typing import Any

import pandas as pd
import wandb
import wandb_workspaces.reports.v2 as panels
import wandb_workspaces.workspaces as workspaces

from toyformer.reporting.columns import METRICS, measured_columns
from toyformer.reporting.wandb_logging.sent_data import STEP
from toyformer.runs.results import Results
from toyformer.runs.summary import ModelSummary

BAR_METRICS = ("capacity_at_least", "test/score", "parameters", "state_size", "steps_per_second")


def save_workspace(run: wandb.Run, models: list[Results[ModelSummary]]) -> str:
    """Save a workspace for these finished models, with seeds averaged, and return its URL."""
    summaries = pd.DataFrame([model.summary for model in models])
    # Runs are selected by id, since the group also holds those of retrained or dropped models.
    ids = [model.summary.get("logged_as") for model in models]
    grouping: dict[str, Any] = {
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
            **grouping,
        )
        for name in measured_columns(pd.concat(model.table for model in models))
    ]
    cost: list[Any] = [
        panels.BarPlot(title=name, metrics=[name], **grouping)
        for name in measured_columns(summaries, BAR_METRICS)
    ]
    cost.append(
        panels.ScatterPlot(
            title="score against state size", x="state_size", y="test/score", log_x=True
        )
    )
    training = [
        panels.LinePlot(title=name, x=STEP, y=[name], **grouping)
        for name in ("train/loss", "val/loss", "val/score", "train/grad_norm")
    ]
    learned_names = {name for model in models for name in model.summary.get("learned", {})}
    learned = [
        panels.LinePlot(title=name, x=STEP, y=[f"learned/{name}"], **grouping)
        for name in sorted(learned_names)
    ]
    media = ["recall/pictures", "figures/grid"]
    if summaries["steps"].max() >= models[0].settings["validate_every"]:
        media.append("val/pictures")
    pictures = [panels.MediaBrowser(media_keys=[key]) for key in media]
    # The comparison's own run is linked rather than selected, as it would join every average.
    ranking = panels.MarkdownPanel(markdown=f"[Open the ranking and the figures]({run.url})")
    sections: dict[str, list[Any]] = {
        "Ranking": [ranking],
        "Recall": recall,
        "Score and cost": cost,
        "Pictures": pictures,
        "Training": training,
        "Learned": learned,
    }
    filters = [workspaces.Metric("ID").isin(list(filter(None, ids)))]
    name = re.sub(r"[^\w.-]", " ", run.group)  # W&B takes any symbol, even =, for an emoji
    workspace = workspaces.Workspace(
        entity=run.entity,
        project=run.project,
        name=f"Layer types: {name}",
        sections=[
            workspaces.Section(name=title, panels=section_panels, is_open=True)
            for title, section_panels in sections.items()
            if section_panels
        ],
        settings=workspaces.WorkspaceSettings(max_runs=len(ids)),
        runset_settings=workspaces.RunsetSettings(filters=filters),
    )
    return str(workspace.save().url)
