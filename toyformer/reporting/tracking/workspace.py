"""The W&B workspace that compares layer types."""

from collections.abc import Container
from typing import Any

import wandb_workspaces.reports.v2 as panels
import wandb_workspaces.workspaces as workspaces

from toyformer.evaluation.metrics import METRICS
from toyformer.reporting.tracking.logs import STEP


def save_workspace(
    entity: str, project: str, group: str, columns: Container[str], runs: int
) -> str:
    """Save panels over the group's final runs, with seeds averaged by store. Returns the link."""
    by_store: dict[str, Any] = {
        "max_runs_to_show": runs,  # or W&B shows the first ten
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
            log_y=column.log is not None,
            **by_store,
        )
        for name, column in METRICS.items()
        if name in columns
    ]
    cost: list[Any] = [
        panels.BarPlot(title=name, metrics=[name], **by_store)
        for name in ("test/score", "capacity", "parameters", "state_size", "steps_per_second")
    ]
    cost.append(
        panels.ScatterPlot(
            title="score against state size", x="state_size", y="test/score", log_x=True
        )
    )
    training = [
        panels.LinePlot(title=name, x=STEP, y=[name], **by_store)
        for name in ("train/loss", "val/score")
    ]
    pictures = [panels.MediaBrowser(media_keys=[key]) for key in ("figures/grid", "val/pictures")]
    sections: dict[str, list[Any]] = {
        "Recall": recall,
        "Score and cost": cost,
        "Pictures": pictures,
        "Training": training,
    }
    filters = [workspaces.Metric("Group") == group, workspaces.Tags().isin(["final"])]
    workspace = workspaces.Workspace(
        entity=entity,
        project=project,
        name=f"Layer types: {group}",
        sections=[
            workspaces.Section(name=name, panels=own, is_open=True)
            for name, own in sections.items()
        ],
        settings=workspaces.WorkspaceSettings(max_runs=runs),
        runset_settings=workspaces.RunsetSettings(filters=filters),
    )
    return str(workspace.save().url)
