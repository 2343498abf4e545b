"""The commands that train models: `train` and `compare`."""
