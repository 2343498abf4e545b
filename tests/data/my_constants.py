"""A user's helper module, which `my_learned_start.py` imports. It is never edited."""

RATE = 0.5
