"""What commands are made of: settings in; a folder, figures and W&B runs out."""

from toyformer.workflow.command import Common, command
from toyformer.workflow.job import Job

__all__ = ["Common", "Job", "command"]
