"""Each file is a demo. `toyformer demo NAME` and `python demos/NAME.py` run the same function."""
