"""General utilities for the terminal, files, devices, processes, limits and random numbers."""
