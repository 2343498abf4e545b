# Bits per parameter. Random bitmaps share no structure, so every bit recalled was stored.
# The model is given more than it can hold, so that it ends full.
task: weights
random_bitmaps: true
default_memories: [2048]
size: 8               # 64 pixels: a model draws few more bits than it is wide
steps: 8000
lr: 2e-2
batch: 1024
validate_every: 2000
model:
  width: 48
  depth: 3
  weight_memories: 96
