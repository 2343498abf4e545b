"""From results to what a reader sees: `figures`, the `page`, and `tracking` in W&B.

All three share `tables`. A command's `view` says which figures and which table its results get.
"""
