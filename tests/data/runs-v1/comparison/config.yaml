format_version: 1
command: compare
charset: null
text: 記憶ぁあぃいぅうぇえぉおかがきぎくぐけげこごさざしじすずせぜそぞただちぢっつづて
font: null
face: 0
size: 8
encoding: null
task: context
steps: 20
lr: 0.001
seed: 0
memories: null
default_memories: null
similarity: 1.0
batch: 16
train_memories: 8
flip: 0.3
warmup: 0.05
decay: 0.5
clip: 1.0
random_bitmaps: false
tuning: false
char: null
validate_every: 500
checkpoint_every: 250
device: auto
model:
  context_store: softmax
  weight_store: relu2
  width: 8
  depth: 1
  heads: 1
  key_dim: 16
  weight_memories: 8
trainer:
  devices: 1
  num_nodes: 1
  precision: 32-true
  accumulate_grad_batches: 1
stores:
- delta
- least-squares
seeds: null
lrs:
- 0.003
- 0.01
dims: null
wandb:
  mode: disabled
  project: null
  entity: null
  group: null
