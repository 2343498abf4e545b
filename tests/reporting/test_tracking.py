"""The real W&B client: offline, and online against a stand-in server on loopback."""

import contextlib
import os
import re
import select
import shutil
import signal
import socket
import subprocess
from pathlib import Path

import pandas as pd
import pytest
import torch
import wandb
import yaml
from torch.nn.functional import binary_cross_entropy_with_logits

from tests.browser import free_port
from tests.helpers import BIN, ROOT, TINY, as_flags, environment, leet, run, weights_of
from tests.wandb_server import KEY
from toyformer import load_model
from toyformer.demos import recall
from toyformer.reporting.wandb_logging.login import choose_mode
from toyformer.support.randomness import generator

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
    """The printed commands that upload runs."""
    found = re.findall(r"wandb sync .*", printed)
    assert not re.search(r"&&|\*", str(found))  # which PowerShell 5 would not take
    return found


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


def test_leet_opens_a_comparison_on_each_lines_curves(smoke_comparison, server):
    termios = pytest.importorskip("termios")
    shutil.copytree(smoke_comparison.folder / "wandb", "wandb", symlinks=True)
    screen, terminal = os.openpty()
    termios.tcsetwinsize(terminal, (50, 250))
    env = environment(server.environment() | {"HOME": str(Path.cwd()), "TERM": "xterm-256color"})
    streams = dict.fromkeys(["stdin", "stdout", "stderr"], terminal)
    expected = {f"{y}/{line}" for y in ("ISR", "Ident") for line in ("outer", "softmax")}
    shown, titles = b"", set()
    with subprocess.Popen([BIN / "wandb", "leet", "wandb"], env=env, **streams) as process:
        try:
            while len(titles) < 9 and select.select([screen], [], [], 60)[0]:  # a page has nine
                shown += os.read(screen, 2**16)
                text = re.sub(r"\x1b\[[\d;]*m", "", shown.decode(errors="replace"))
                titles = set(re.findall(r"│(\w[\w ]*/[\w.-]+)[^│]*\[x: (?:memories|step)\]", text))
        finally:
            os.write(screen, b"q")
            os.close(terminal)
            with contextlib.suppress(OSError):  # Reading fails once leet has left the terminal.
                while select.select([screen], [], [], 10)[0] and os.read(screen, 2**16):
                    pass
            os.close(screen)
            process.kill()
    assert len(titles) == 9
    assert expected <= titles


def test_a_demo_is_one_run(capsys):
    results = recall.run(stores=["relu2"], charset="kana", wandb={"mode": "offline"})
    (path,) = offline_runs(results.folder).values()
    assert curve(path, "isr/relu2", "memories") == pytest.approx(
        results.table.set_index("memories")["isr"].to_dict()
    )
    assert media(path) == {"grid", "curves", "animation", "results"}
    about_wandb = [line for line in capsys.readouterr().out.splitlines() if "wandb" in line]
    assert about_wandb == [
        f"W&B logged offline. To browse the runs: wandb leet {results.folder / 'wandb'}",
        f"To upload them: wandb sync {results.folder / 'wandb'}",
    ]


def test_every_row_arrives_with_gradient_accumulation(tiny):
    folder = tiny(
        steps=60,
        validate_every=20,
        trainer={"accumulate_grad_batches": 2},
        wandb={"mode": "offline"},
    ).folder
    assert list(curve(folder / "wandb", "train/loss", "trainer/global_step")) == [1, 25, 50, 60]
    assert list(curve(folder / "wandb", "val/exact", "trainer/global_step")) == [20, 40, 60]


@pytest.mark.usefixtures("undrawn")
def test_what_a_model_learns_is_logged_and_changes_nothing(tiny):
    settings = {"steps": 30, "clip": 1e-3, "model.context_store": "gated-deltanet+softmax"}
    logged = tiny(**settings, wandb={"mode": "offline"})
    unlogged = tiny(**settings).folder
    assert weights_of(logged.folder) == weights_of(unlogged)
    assert (logged.folder / "history.csv").read_bytes() == (unlogged / "history.csv").read_bytes()

    learned = logged.summary["learned"]
    assert {"beta", "keep", "rate"} <= {word for name in learned for word in name.split(".")}
    for name, final in learned.items():
        values = curve(logged.folder / "wandb", f"learned/{name}", "trainer/global_step")
        assert list(values) == [1, 25, 30]
        assert values[30] == pytest.approx(final)
        assert values[1] != values[30]

    task = load_model(unlogged).task
    model, (inputs, targets) = task.new_model(), task.batch(generator("training", 0, 0, 0))
    loss = binary_cross_entropy_with_logits(model(*inputs), targets)
    gradient = torch.cat([g.flatten() for g in torch.autograd.grad(loss, model.parameters())])
    norms = curve(logged.folder / "wandb", "train/grad_norm", "trainer/global_step")
    assert list(norms) == [1, 25, 30]
    assert norms[1] == pytest.approx(gradient.norm().item(), rel=1e-4)
    assert norms[1] > 10 * settings["clip"]


@pytest.mark.parametrize(
    ("machine", "own_server", "mode"),
    [
        ("api.wandb.ai", False, "online"),
        ("example.invalid", False, "offline"),
        ("api.wandb.ai", True, "offline"),
    ],
)
def test_the_client_decides_who_is_logged_in(machine, own_server, mode, server, monkeypatch):
    """Older logins are under api.wandb.ai, which is no longer the client's default host."""
    Path(".netrc").write_text(f"machine {machine}\n  login user\n  password {KEY}\n")
    wandb.teardown()
    with monkeypatch.context() as patched:
        patched.setenv("HOME", str(Path.cwd()))
        patched.setenv("WANDB_DISABLE_GIT", "true")
        for name in ("NETRC", "WANDB_MODE"):
            patched.delenv(name)
        if own_server:
            patched.setenv("WANDB_BASE_URL", server.url)
        # The client sends requests itself or through a process of its own, so both are barred.
        patched.setattr(socket, "getaddrinfo", lambda *_: pytest.fail("a host was looked up"))
        patched.setattr(socket.socket, "connect", lambda *_: pytest.fail("a request was sent"))
        patched.setattr(subprocess, "Popen", lambda *_, **__: pytest.fail("a process was started"))
        try:
            assert choose_mode("auto") == mode
        finally:
            wandb.teardown()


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
    assert "learned/blocks" not in view["spec"]  # `outer` has no option to learn
    ranking = f"{server.url}/team/mine/runs/job7"
    assert "ranking" in server.runs["job7"].summary
    assert f"W&B ranking: {ranking}\n" in printed
    assert f"]({ranking})" in view["spec"]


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
    assert synced.files["model/model.safetensors"] == model
    assert len(server.table(*server.runs, "results")[0]) == 2
    assert synced.axis_of("learned/*") == "trainer/global_step"


@pytest.mark.long
def test_the_sweep_file_drives_an_agent(server):
    sweep = ROOT / "configs/sweep.yaml"
    run(BIN / "wandb", "sweep", sweep, env=server.environment())
    sent = yaml.safe_load(server.sweeps[0])
    chosen = {name: options["values"][0] for name, options in sent["parameters"].items()} | TINY
    chosen |= dict.fromkeys(["model.key_dim", "char", "wandb.log_model"])
    arguments = {name: {"value": value} for name, value in chosen.items()}
    server.agent_commands = [{"type": "run", "run_id": "swept", "program": None, "args": arguments}]
    run(BIN / "wandb", "agent", "--count", 1, "team/toyformer/sweep1", env=server.environment())
    swept = server.runs["swept"]
    assert (swept.fields["sweep"], swept.exit_code) == ("sweep1", 0)
    assert (swept.config["store"], swept.config["lr"]) == ("outer", 0.0003)
    assert sent["parameters"]["seed"]["values"] == [0, 1, 2]
    assert sent["metric"]["name"] in swept.summary
    assert "test/score" not in swept.summary
    saved = yaml.safe_load(server.models()["swept"]["config.yaml"])
    assert (saved["model"]["key_dim"], saved["char"]) == (None, None)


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
    assert "so runs are logged offline" in said.err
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
    assert {files["model.safetensors"] for files in server.models().values()} == {model}
    assert any(r.curve("recall/exact", "memories") for r in server.runs.values())


@pytest.mark.usefixtures("undrawn")
def test_a_resumed_run_goes_on_in_the_same_online_run(server, program, at_step):
    at_step(30, lambda: signal.raise_signal(signal.SIGTERM))
    program(*TRAIN, "--out", "x", "--steps", 75, env=server.environment(), status=143)
    program("train", "--resume", "--out", "x", env=server.environment())
    (resumed,) = server.runs.values()
    history = pd.read_csv("x/history.csv").set_index("step")
    assert list(history.index) == [1, 25, 50, 75]
    for loss in ("train/loss", "val/loss"):
        assert resumed.curve(loss, "trainer/global_step") == pytest.approx(history[loss].to_dict())
    straight = ["--out", "y", "--steps", 75]
    program(*TRAIN, *straight, env=server.environment())
    _, unbroken = server.runs.values()
    for key in ("train/grad_norm", "learned/blocks.0.context.beta"):
        values = resumed.curve(key, "trainer/global_step")
        assert list(values) == [1, 25, 50, 75]
        assert values == unbroken.curve(key, "trainer/global_step")


def test_empty_variables_are_unset_ones_and_a_flag_wins(program):
    env = dict.fromkeys(["WANDB_TAGS", "WANDB_NAME", "WANDB_RUN_ID", "WANDB_MODE"], "")
    flags = ["--stores", "outer", "--out", "x", "--wandb.group", "typed", "--wandb.mode", "offline"]
    program("demo", "weights", *flags, env=env | {"WANDB_RUN_GROUP": "inherited"})
    (log,) = Path("x/wandb").glob("offline-run-*/*.wandb")
    assert re.search(rb"typed", log.read_bytes())
    assert not re.search(rb"inherited", log.read_bytes())
