format_version: 1
command: compare
charset: kana
text: null
font: null
face: 0
size: 8
encoding: null
task: context
steps: 12
lr: 0.0016
seed: 0
memories:
- 4
- 8
default_memories: null
default_stores: null
scenario: all
similarity: 1.0
batch: 16
train_memories: 8
flip: 0.3
crowding: 0.0
start_from: null
warmup: 0.05
decay: 0.5
clip: 1.0
random_bitmaps: false
tuning: false
char: null
validate_every: 300
checkpoint_every: 250
device: cpu
model:
  context_store: softmax
  weight_store: relu2
  width: 8
  depth: 1
  heads: 1
  key_dim: 4
  weight_memories: 8
  convolution: 2
  orthogonal: true
trainer:
  devices: 1
  num_nodes: 1
  precision: 32-true
  accumulate_grad_batches: 1
style: screen
figure_width: null
stores:
- mesanet
seeds: null
lrs: null
dims: null
vary:
- model.heads=1,2
states: null
jobs: 1
wandb:
  mode: auto
  project: null
  entity: null
  group: null
