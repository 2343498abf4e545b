"""Logging to Weights & Biases. Only this package imports wandb."""
