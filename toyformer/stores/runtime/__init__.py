"""The machinery that runs a store's rule on batches: backends, decoding state and checks.

`Store.recall` enters at dispatch.py, which chooses a backend, and batching.py then calls it.
"""
