"""The real W&B client: offline, and online against a stand-in server on loopback."""

import json
import re
import shutil
import signal
from pathlib import Path

import pandas as pd
import pytest
import yaml

from tests.browser import free_port
from tests.helpers import BIN, ROOT, TINY, as_flags, leet, run
from tests.wandb_server import KEY
from toyformer import load_model
from toyformer.demos import recall

pytestmark = pytest.mark.slow
TRAIN = ["train", *as_flags(TINY)]


def offline_runs(folder):
    return {
        leet("summary", path)["config"].get("store"): path
        for path in Path(folder).glob("wandb/offline-run-*")
    }


def curve(path, key, axis):
    rows = leet("history", path, "--keys", key, "--x-axis", axis)["rows"]
    return {row[axis]: row[key] for row in rows}


def uploads(printed):
    """The printed commands, but for the login, which the environment stands in for."""
    found = re.findall(r"upload:\n((?:    .*\n)+)|upload it later with: (.*)", printed)
    assert not re.search(r"&&|\*", str(found))  # which PowerShell 5 would not take
    return ["".join(commands).replace("wandb login", "") for commands in found]


def media(path):
    return {re.sub(r"_\d+_\w+\..*", "", file.name) for file in path.glob("files/media/**/*.*")}


def test_each_model_of_a_comparison_is_an_offline_run_with_its_numbers(smoke_comparison):
    runs = offline_runs(smoke_comparison.folder)
    assert set(runs) == {"outer", "softmax", None}
    for entry in smoke_comparison.summary["ranking"]:
        path = runs[entry["store"]]
        rows = smoke_comparison.table.query("store == @entry['store']").set_index("memories")
        for column in ("isr", "identified", "exact", "pixel_accuracy"):
            assert curve(path, f"recall/{column}", "memories") == pytest.approx(
                rows[column].to_dict()
            )
        assert media(path) == {"pictures", "heaviest", "grid", "curves", "animation", "results"}
        summary = leet("summary", path)["summary"]
        assert summary["test/score"] == pytest.approx(entry["score"])
        assert summary["test/score_error"] == pytest.approx(entry["score_error"])
        assert "recall/isr_predicted" not in summary
        for fact in ("capacity_predicted", "parameters", "state_size", "steps_per_second"):
            assert summary[fact] == pytest.approx(entry[fact])
    loss = curve(runs["softmax"], "train/loss", "trainer/global_step")
    assert list(loss) == [1, 25, 50, 75, 100]
    assert loss[100] < 0.6 * loss[1]


def test_a_demo_is_one_run(capsys):
    results = recall.run(stores=["relu2"], charset="kana", wandb={"mode": "offline"})
    (path,) = offline_runs(results.folder).values()
    assert curve(path, "isr/relu2", "memories") == pytest.approx(
        results.table.set_index("memories")["isr"].to_dict()
    )
    assert media(path) == {"grid", "curves", "animation", "results"}
    assert re.search("wandb leet .*\n(.*\n){3}.*wandb sync", capsys.readouterr().out)


def test_every_row_arrives_with_gradient_accumulation(tiny):
    folder = tiny(
        steps=60,
        validate_every=20,
        trainer={"accumulate_grad_batches": 2},
        wandb={"mode": "offline"},
    ).folder
    assert list(curve(folder / "wandb", "train/loss", "trainer/global_step")) == [1, 25, 50, 60]
    assert list(curve(folder / "wandb", "val/exact", "trainer/global_step")) == [20, 40, 60]


def test_a_comparison_online(server, program):
    Path("netrc").write_text(
        f"machine 127.0.0.1:{server.server_port}\n  login user\n  password {KEY}\n"
    )
    cluster = {
        "WANDB_RUN_ID": "job7",
        "WANDB_NAME": "night",
        "WANDB_RUN_GROUP": "lab",
        "WANDB_TAGS": "a, b,",
    }
    logged_in = cluster | server.environment(key=None) | {"NETRC": str(Path("netrc").resolve())}
    flags = [
        "--stores",
        "outer",
        "--lrs",
        "0.001,0.01",
        "--validate-every",
        3,
        "--wandb.project",
        "mine",
    ]
    printed = program("compare", *as_flags(TINY), *flags, "--out", "x", env=logged_in).out

    runs = list(server.runs.values())
    assert [r.fields["tags"] for r in runs] == [
        ["a", "b", kind] for kind in ("tuning", "tuning", "final", "compare")
    ]
    (group,) = {r.fields["groupName"] for r in runs}
    assert (group, list(server.runs)[-1]) == ("lab", "job7")
    assert [r.fields["displayName"] for r in runs[2:]] == ["night-context-outer-seed0", "night"]
    assert [r.config["lr"] for r in runs[:2]] == [0.001, 0.01]
    assert all(r.exit_code == 0 for r in runs)
    final = runs[2]
    assert final.config["store"] == "outer"
    assert (final.axis_of("recall/exact"), final.axis_of("train/*")) == (
        "memories",
        "trainer/global_step",
    )
    saved = pd.read_csv("x/results.csv").set_index("memories")
    assert final.curve("recall/isr", "memories") == pytest.approx(saved["isr"].to_dict())
    assert (
        final.files[final.summary["figures/grid"]["path"]] == Path("x/outer/grid.png").read_bytes()
    )
    assert list(final.curve("val/pictures", "trainer/global_step")) == [3, 6]

    Path("downloaded").mkdir()
    for name, data in server.committed("model")[2]["files"].items():
        Path("downloaded", name).write_bytes(data)
    assert load_model("downloaded").draw("あ").equal(load_model("x/outer").draw("あ"))

    (view,) = server.views
    assert view["projectName"] == "mine"
    assert all(
        text in view["spec"] for text in (list(server.runs)[2], "recall/identified", "state_size")
    )
    assert "memories" in view["spec"]
    assert group in view["displayName"]
    assert re.search(r'"maxRuns": ?1\b', view["spec"])
    assert f"W&B workspace: {server.url}/team/mine?nw=" in printed


def test_a_moved_offline_folder_uploads_whole_by_the_printed_command(server, program):
    printed = program(*TRAIN, "--out", "here", env=server.environment(key=None)).out
    assert not server.runs  # not logged in: offline, with no prompt and no request
    shutil.copytree("here", "there", symlinks=True)
    shutil.rmtree("here")
    (command,) = uploads(printed.replace("here", "there"))
    run("sh", "-c", command, env=server.environment())
    (synced,) = server.runs.values()
    model = Path("there/model.safetensors").read_bytes()
    assert len(synced.curve("recall/identified", "memories")) == 2
    assert server.committed("model")[0]["files"]["model.safetensors"] == model
    assert synced.files["model/model.safetensors"] == model
    assert (
        len(json.loads(server.committed("run_table")[0]["files"]["results.table.json"])["data"])
        == 2
    )


@pytest.mark.long
def test_the_sweep_file_drives_an_agent(server):
    sweep = ROOT / "configs/sweep.yaml"
    run(BIN / "wandb", "sweep", sweep, env=server.environment())
    sent = yaml.safe_load(server.sweeps[0])
    chosen = {name: options["values"][0] for name, options in sent["parameters"].items()} | TINY
    arguments = {name: {"value": value} for name, value in chosen.items()}
    server.agent_commands = [{"type": "run", "run_id": "swept", "program": None, "args": arguments}]
    run(BIN / "wandb", "agent", "--count", 1, "team/toyformer/sweep1", env=server.environment())
    swept = server.runs["swept"]
    assert (swept.fields["sweep"], swept.exit_code) == ("sweep1", 0)
    assert (swept.config["store"], swept.config["lr"]) == ("outer", 0.0003)
    assert sent["parameters"]["seed"]["values"] == [0, 1, 2]
    assert sent["metric"]["name"] in swept.summary
    assert "test/score" not in swept.summary


@pytest.mark.parametrize("trouble", ["wrong key", "malformed key", "server down in a sweep"])
def test_trouble_at_the_start_means_a_warning_and_an_offline_run(server, trouble, program):
    changes = {
        "wrong key": {"WANDB_API_KEY": "f" * 40},
        "malformed key": {"WANDB_API_KEY": "short"},
        "server down in a sweep": {
            "WANDB_BASE_URL": f"http://127.0.0.1:{free_port()}",
            "WANDB_INIT_TIMEOUT": "2",
            "WANDB_SWEEP_ID": "sweep1",
            "WANDB_RUN_ID": "swept",
        },
    }[trouble]
    said = program(*TRAIN, "--out", "x", env=server.environment() | changes)
    assert "so logging offline" in said.err
    assert len(curve(offline_runs("x")["softmax"], "recall/exact", "memories")) == 2


@pytest.mark.long
def test_a_server_that_goes_down_during_a_run_loses_nothing(server, program, at_step):
    impatient = server.environment() | {"WANDB_FINISH_TIMEOUT": "2", "WANDB_HTTP_TIMEOUT": "2"}
    at_step(3, lambda: setattr(server, "down", True))
    said = "".join(program(*TRAIN, "--out", "x", env=impatient))
    server.down = False
    for command in uploads(said):
        run("sh", "-c", command, env=server.environment())
    model = Path("x/model.safetensors").read_bytes()
    assert server.committed("model")[0]["files"]["model.safetensors"] == model
    assert any(r.curve("recall/exact", "memories") for r in server.runs.values())


def test_a_resumed_run_goes_on_in_the_same_online_run(server, program, at_step):
    at_step(30, lambda: signal.raise_signal(signal.SIGTERM))
    program(*TRAIN, "--out", "x", "--steps", 75, env=server.environment(), status=143)
    program("train", "--resume", "--out", "x", env=server.environment())
    (resumed,) = server.runs.values()
    history = pd.read_csv("x/history.csv").set_index("step")
    assert list(history.index) == [1, 25, 50, 75]
    for loss in ("train/loss", "val/loss"):
        assert resumed.curve(loss, "trainer/global_step") == pytest.approx(history[loss].to_dict())


def test_empty_variables_are_unset_ones_and_a_flag_wins(program):
    env = dict.fromkeys(["WANDB_TAGS", "WANDB_NAME", "WANDB_RUN_ID", "WANDB_MODE"], "")
    flags = ["--stores", "outer", "--out", "x", "--wandb.group", "typed", "--wandb.mode", "offline"]
    program("demo", "weights", *flags, env=env | {"WANDB_RUN_GROUP": "inherited"})
    (log,) = Path("x/wandb").glob("offline-run-*/*.wandb")
    assert re.search(rb"typed", log.read_bytes())
    assert not re.search(rb"inherited", log.read_bytes())
