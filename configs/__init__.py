"""The named recipes, and sweep files for W&B."""
