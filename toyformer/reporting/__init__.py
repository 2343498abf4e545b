"""Reporting results as `figures`, as an HTML `page`, and to W&B through `wandb_logging`.

All three share `tables`. A command's `view` says which figures and which table its results get.
"""
