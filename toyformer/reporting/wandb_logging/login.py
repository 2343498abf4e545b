"""Choosing between online and offline, without a prompt and without a request."""

import os
from typing import Literal

import wandb
from wandb.sdk.lib import wbauth

from toyformer.support import console

Mode = Literal["online", "offline", "disabled"]


def choose_mode(requested: Mode | Literal["auto"]) -> Mode:
    """Return the mode that the flag or W&B's settings ask for, and online only with a login."""
    if requested in ("offline", "disabled"):
        return requested
    settings = wandb.Settings()
    settings.update_from_system_settings()
    settings.update_from_env_vars(dict(os.environ))
    if requested == "auto" and settings.mode in ("offline", "dryrun", "disabled"):
        return "disabled" if settings.mode == "disabled" else "offline"
    if settings.api_key or settings.identity_token_file or _client_finds_login(settings.base_url):
        return "online"
    if requested == "online":
        console.warn("you are not logged in to W&B (see wandb login), so runs are logged offline")
    return "offline"


def _client_finds_login(base_url: str) -> bool:
    """Look for credentials as `wandb.init` would. `wandb.login` would also send a request."""
    try:
        login = wbauth.authenticate_session(
            host=base_url, source="toyformer", prompt=False, verify=False, update_session=False
        )
    except wandb.errors.AuthenticationError:
        return True  # The key is malformed, which the attempt to go online will report.
    return login is not None
