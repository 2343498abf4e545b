"""Run folders: the results that a command leaves, and how they are saved and loaded."""
