"""What commands are made of: settings in; a folder, figures and W&B runs out."""

from toyformer.workflow.command import command
from toyformer.workflow.job import Job

__all__ = ["Job", "command"]
