"""What is written to a store, in what order, and how much of it."""
