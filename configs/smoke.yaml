# A run of seconds, to see that everything works. It identifies glyphs, and draws none exactly.
task: context
steps: 100
lr: 3e-3
batch: 128
train_memories: 32
default_memories: [4, 16, 64]
validate_every: 50
model:
  width: 64
  weight_memories: 64
