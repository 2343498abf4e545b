"""Opening a W&B run: online if the user is logged in, otherwise offline, and never a prompt."""

import contextlib
import netrc
import os
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Literal
from urllib.parse import urlparse

import wandb

from toyformer import console
from toyformer.errors import one_line
from toyformer.settings import Wandb

Mode = Literal["online", "offline", "disabled"]
INIT_SECONDS, FINISH_SECONDS = 15.0, 120.0


class Tracker:
    """The W&B runs of one command. Once the server has failed, the later ones do not wait for it."""

    def __init__(self, options: Wandb) -> None:
        self.options = options
        self.project = options.project or os.environ.get("WANDB_PROJECT") or "toyformer"
        self.group = options.group
        self.entity = options.entity
        self.mode: Mode | None = None
        self.link: str | None = None
        self.workspace: str | None = None
        self._offline: list[Path] = []

    @contextlib.contextmanager
    def run(
        self,
        folder: Path,
        name: str,
        job_type: str,
        config: dict[str, Any],
        tags: Sequence[str] = (),
        resume_id: str | None = None,
    ) -> Iterator[wandb.Run | None]:
        """A new run with its files in `folder`, or None if W&B is disabled."""
        self.mode = self.mode or self._choose_mode()
        if self.mode == "disabled":
            yield None
            return
        about = {"name": name, "job_type": job_type, "config": config, "tags": list(tags)}
        folder.mkdir(parents=True, exist_ok=True)
        # W&B would stage tables and artifacts in the home folder, where a copy leaves them behind.
        with _environment(WANDB_DATA_DIR=str(folder.resolve() / "wandb")):
            run = self._start(folder, about, resume_id)
            with run:
                if self.mode == "offline":
                    self._offline.append(folder)
                else:
                    self.entity = run.entity
                    self.link = run.url
                yield run

    def _choose_mode(self) -> Mode:
        if self.options.mode in ("offline", "disabled"):
            return "offline" if self.options.mode == "offline" else "disabled"
        settings = wandb.Settings()
        settings.update_from_system_settings()
        settings.update_from_env_vars(dict(os.environ))
        if self.options.mode == "auto" and settings.mode in ("offline", "dryrun", "disabled"):
            return "disabled" if settings.mode == "disabled" else "offline"
        if settings.api_key or settings.identity_token_file or _in_netrc(settings.base_url):
            return "online"
        if self.options.mode == "online":
            console.warn("not logged in to W&B (run: wandb login), so logging offline")
        return "offline"

    def _start(self, folder: Path, about: dict[str, Any], resume_id: str | None) -> wandb.Run:
        def init(**more: Any) -> wandb.Run:
            settings = wandb.Settings(
                silent=True,
                console="off",
                init_timeout=float(os.environ.get("WANDB_INIT_TIMEOUT", INIT_SECONDS)),
                finish_timeout=float(os.environ.get("WANDB_FINISH_TIMEOUT", FINISH_SECONDS)),
                x_transaction_log_flush_interval=2,
            )
            return wandb.init(
                project=self.project,
                entity=self.options.entity,
                group=self.group,
                dir=folder.resolve(),
                reinit="create_new",
                settings=settings,
                **about | more,
            )

        if self.mode == "online":
            try:
                return init(
                    mode="online", **({"id": resume_id, "resume": "allow"} if resume_id else {})
                )
            except wandb.Error as error:
                console.warn(f"W&B cannot be used online ({one_line(error)}), so logging offline")
                self.mode = "offline"
        with _environment(WANDB_API_KEY=None):  # a malformed key would stop an offline run too
            return init(mode="offline")

    def farewell(self, folder: Path) -> None:
        """Say where the runs are, or how to view and upload them."""
        if self.workspace or self.link:
            console.say(
                f"W&B {'workspace' if self.workspace else 'run'}: {self.workspace or self.link}"
            )
        if self._offline:
            depths = {len(run.relative_to(folder).parts) for run in self._offline}
            patterns = {0: "", 1: "*/", 2: "tuning/*/"}
            runs = " ".join(f"{patterns[depth]}wandb/offline-run-*" for depth in sorted(depths))
            console.say("W&B logged offline.")
            console.say(f"  view:   wandb leet {shlex.quote(str(self._offline[0] / 'wandb'))}")
            console.say(
                f"  upload: cd {shlex.quote(str(folder))} && wandb login && wandb sync {runs}"
            )


def _in_netrc(base_url: str) -> bool:
    """Where `wandb login` keeps the key. Asking the client would send a request."""
    homes = [Path.home() / ".netrc", Path.home() / "_netrc"]
    for path in [Path(os.environ["NETRC"]).expanduser()] if "NETRC" in os.environ else homes:
        with contextlib.suppress(OSError, netrc.NetrcParseError):
            if urlparse(base_url).netloc in netrc.netrc(path).hosts:
                return True
    return False


@contextlib.contextmanager
def _environment(**changes: str | None) -> Iterator[None]:
    def apply(values: dict[str, str | None]) -> None:
        for name, value in values.items():
            os.environ.pop(name, None)
            if value is not None:
                os.environ[name] = value

    before = {name: os.environ.get(name) for name in changes}
    apply(changes)
    try:
        yield
    finally:
        apply(before)
