"""Opening W&B runs without a prompt: online if the user is logged in, and otherwise offline."""

import contextlib
import os
import shutil
import tempfile
import uuid
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, Self

import wandb

from toyformer.config import Wandb
from toyformer.errors import one_line_message
from toyformer.reporting.wandb_logging.login import Mode, choose_mode
from toyformer.reporting.wandb_logging.withheld_files import withholding_notice
from toyformer.runs.layout import WANDB, WANDB_MARK
from toyformer.runs.results import Results
from toyformer.runs.summary import ModelSummary
from toyformer.support import console
from toyformer.support.containers import deduplicate
from toyformer.support.environment import environment
from toyformer.support.paths import short_label, shorten_paths, shorten_paths_in_data

INIT_SECONDS, FINISH_SECONDS = 15.0, 120.0


class WandbSession:
    """The W&B runs of one command, all kept in `folder`/wandb.

    Once the server has failed, the later runs go offline without waiting for it.
    """

    def __init__(self, options: Wandb, folder: Path) -> None:
        self.options, self.folder = options, folder
        self.group = options.group or os.environ.get("WANDB_RUN_GROUP") or None
        self.mode: Mode | None = None
        self.links: dict[str, str] = {}
        """These are the addresses of the results online, each under the name of what it shows."""
        self._logged_offline = self._is_member = False
        self._withholding_notice = ""
        self._staging_dir: str | None = None
        """An open online run uploads its artifacts from this temporary folder."""
        self._init_options: dict[str, Any] = {}

    @contextlib.contextmanager
    def run(
        self,
        name: str,
        job_type: str,
        settings: dict[str, Any],
        resume_id: str | None = None,
        member: bool = False,
    ) -> Iterator[wandb.Run | None]:
        """Open a new run that is tagged with its job type, or yield None if W&B is disabled.

        The environment can name only one run, so a `member` of a comparison takes an id of its own.
        """
        with environment():
            tags = [tag.strip() for tag in os.environ.pop("WANDB_TAGS", "").split(",")]
            for empty in [k for k, v in os.environ.items() if k.startswith("WANDB_") and not v]:
                del os.environ[empty]  # W&B refuses the empty value of a script's unset variable
            self.mode = self.mode or choose_mode(self.options.mode)
            if self.mode == "disabled":
                yield None
                return
            if env_name := os.environ.get("WANDB_NAME"):
                name = f"{env_name}-{name}" if member else env_name
            self._is_member = member
            config = shorten_paths_in_data(
                {key: value for key, value in settings.items() if key != "wandb"}
            )
            if "label" in settings:  # the workspace averages the runs that share one
                config["label"] = short_label(settings["label"])
            self._init_options = {
                "name": shorten_paths(name),
                "job_type": os.environ.get("WANDB_JOB_TYPE", job_type),
                "config": config,
                "tags": deduplicate(filter(None, [*tags, job_type])),
            }
            self.folder.mkdir(parents=True, exist_ok=True)
            run = self._start_run(resume_id)
            exit_code = 1
            try:
                yield run
                exit_code = 0
            finally:
                self._finish_run(run, exit_code)

    def log_results(
        self, run: wandb.Run, log: Callable[[wandb.Run, Results[Any]], None], results: Results
    ) -> str:
        """Log to `run` or, if the server is gone, to a new offline run. Return the id used."""
        self._withholding_notice = self._withholding_notice or withholding_notice(results)
        try:
            log(run, results)
        except Exception as error:  # the client passes on whatever its transport raises
            if run.offline:
                raise
            self._go_offline(error)
            self._finish_run(run, 1)
            with self._start_run(None) as run:
                log(run, results)
        return run.id

    def _go_offline(self, error: Exception) -> None:
        console.warn(f"W&B failed online ({one_line_message(error)}), so runs are logged offline")
        self.mode = "offline"
        wandb.setup().settings.run_id = None  # a sweep's id is still held by the run that failed

    def _finish_run(self, run: wandb.Run, exit_code: int) -> None:
        log_folder = console.shell_quote(Path(run.dir).parent)
        staging_dir, self._staging_dir = self._staging_dir, None
        try:
            run.finish(exit_code)
        except (TimeoutError, wandb.Error):
            console.warn(
                "W&B did not receive the whole run. It is kept on disk, and this command uploads "
                "the rest: "
                f"wandb sync --include-online {log_folder}"
            )
            self.mode = "offline"
        else:
            if staging_dir:
                shutil.rmtree(staging_dir, ignore_errors=True)

    def _start_run(self, resume_id: str | None) -> wandb.Run:
        if self.mode == "online":
            try:
                run = self._init_run("online", resume_id)
            except wandb.Error as error:
                self._go_offline(error)
            else:
                self.links = {"run": str(run.url)}
                # An artifact's manifest tells the server where each of its files was staged.
                os.environ["WANDB_DATA_DIR"] = self._staging_dir = tempfile.mkdtemp(
                    prefix="toyformer-"
                )
                return run
        self._logged_offline = True
        with environment():
            os.environ.pop("WANDB_API_KEY", None)  # a malformed key would stop an offline run too
            return self._init_run("offline", None)

    def _init_run(self, mode: Mode, resume_id: str | None) -> wandb.Run:
        settings = wandb.Settings(
            silent=True,
            console="off",
            init_timeout=float(os.environ.get("WANDB_INIT_TIMEOUT", INIT_SECONDS)),
            finish_timeout=float(os.environ.get("WANDB_FINISH_TIMEOUT", FINISH_SECONDS)),
            finish_timeout_raises=True,
            x_transaction_log_flush_interval=2,  # so that a killed run loses little
            # By itself W&B would send the script or notebook, the git diff, and the paths of the
            # program, its arguments and its folder.
            save_code=False,
            disable_git=True,
            x_disable_meta=True,
            program="toyformer",
        )
        run_id = resume_id or (uuid.uuid4().hex[:8] if self._is_member else None)
        run = wandb.init(
            mode=mode,
            project=self.options.project or os.environ.get("WANDB_PROJECT", "toyformer"),
            entity=self.options.entity,
            group=self.group,
            dir=self.folder.resolve(),
            id=run_id,
            resume="allow" if run_id and mode == "online" else None,
            reinit="create_new",
            settings=settings,
            **self._init_options,
        )
        Path(run.dir).with_name(WANDB_MARK).touch()
        return run

    def merge_state_from(self, other: Self) -> None:
        """Take over what a copy of this session learned while logging in another process."""
        self._logged_offline |= other._logged_offline
        self._withholding_notice = self._withholding_notice or other._withholding_notice
        if other.mode == "offline":
            self.mode = "offline"

    def save_workspace(self, run: wandb.Run, models: Sequence[Results[ModelSummary]]) -> None:
        """If online, save a workspace that compares the finished models in the run's project."""
        finished = [model for model in models if not model.table.empty]
        if self.mode != "online" or not finished:
            return
        from toyformer.reporting.wandb_logging.workspace import save_workspace  # slow to import

        try:
            self.links = {"ranking": str(run.url), "workspace": save_workspace(run, finished)}
        except Exception as error:  # the results are safe whatever the server says
            console.warn(f"the W&B workspace was not saved: {one_line_message(error)}")

    def print_locations(self) -> None:
        """Print where the runs are, or how to view and upload them, and what was withheld."""
        if self._withholding_notice:
            console.say(self._withholding_notice)
        for name, url in self.links.items():
            console.say(f"W&B {name}: {url}")
        if self._logged_offline:
            folder = console.shell_quote(self.folder / WANDB)
            console.say(f"W&B logged offline. To browse the runs: wandb leet {folder}")
            console.say(f"To upload them: wandb sync {folder}")
