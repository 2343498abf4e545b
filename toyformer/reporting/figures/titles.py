"""What a figure's title says about the conditions of its measurement."""

import pandas as pd

from toyformer.results import Results


def conditions(results: Results) -> str:
    """What a title must add: any scenario, and where real keys came from."""
    text = ""
    scenario = results.summary.get("scenario") or results.origin["facts"].get("Scenario", "all")
    if scenario != "all":
        text += f", scenario {scenario}"
    if "keys" in results.summary:
        text += f", keys from {results.summary['keys']['name']}"
    return text


def with_setting(title: str, table: pd.DataFrame) -> str:
    """The title, with the key dimension and any noise in the queries."""
    setting = "d = " + ", ".join(map(str, sorted(table["dim"].unique())))
    similarity = table["similarity"].min()
    if similarity < 1:
        setting += f", query similarity {similarity:g}"
    return f"{title} ({setting})"
