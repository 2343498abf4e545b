"""Training with Lightning. `fit.fit` is the way in."""
