"""Run folders: what a command leaves, and how to open it again."""

from toyformer.runs.models import load_model

__all__ = ["load_model"]
