"""The commands that train models and test them: `train`, `compare` and `evaluate`."""
