# The weights recipe, large enough for 4,096 glyphs.
task: weights
default_memories: [4096]
batch: 1024
model:
  width: 128
  weight_memories: 512
