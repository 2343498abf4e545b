# Glyphs in the weights: the input is a code point, and the MLP has to hold the bitmap.
task: weights
steps: 2000
lr: 1e-2
batch: 512
validate_every: 500
model:
  context_store: none
  weight_store: relu2
  width: 64
  depth: 2
  key_dim: null       # the keys are as wide as the model, as in a plain MLP
  weight_memories: 256
  orthogonal: false
  residual_scale: null  # only hybrids need it
