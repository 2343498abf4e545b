"""Training with Lightning. Start reading at `fit.fit`."""
