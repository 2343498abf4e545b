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
"""Fingerprints of the glyphs that a model's --start-from had been trained on."""
REPORT = "report.html"
MANIFEST = "toyformer-files.json"
LAYERS = "layers"
WANDB = "wandb"
WANDB_MARK = ".toyformer"
"""Left in each W&B run of ours, since the folder may hold the user's other runs too."""

DATA_FILES = (TABLE, HISTORY, PICTURES, MODEL, CHECKPOINT, GLYPHS, SEEN, CONFIG, SUMMARY)
"""The files that toyformer reads back, as opposed to figures and exports."""
