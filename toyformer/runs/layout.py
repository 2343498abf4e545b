"""The names of the files in a run folder."""

from toyformer.data.glyphs.table import FILE_NAME

CONFIG = "config.yaml"
SUMMARY = "summary.json"
TABLE = "results.csv"
HISTORY = "history.csv"
PICTURES = "pictures.safetensors"
MODEL = "model.safetensors"
CHECKPOINT = "last.ckpt"
GLYPHS = FILE_NAME
SEEN = "seen.txt"
"""This file holds fingerprints of the glyphs that the `--start-from` model was trained on."""
REPORT = "report.html"
MANIFEST = "toyformer-files.json"
LAYERS = "layers"
WANDB = "wandb"
WANDB_MARK = ".toyformer"
"""This file marks toyformer's W&B runs, since the folder may hold the user's other runs too."""

DATA_FILES = (TABLE, HISTORY, PICTURES, MODEL, CHECKPOINT, GLYPHS, SEEN, CONFIG, SUMMARY)
"""The files that toyformer reads back, as opposed to figures and exports."""
