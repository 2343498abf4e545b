"""GNU Unifont 15.0.01, unchanged, with its licence."""
