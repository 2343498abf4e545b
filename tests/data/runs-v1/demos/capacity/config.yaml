format_version: 1
command: capacity
charset: null
text: null
font: null
face: 0
size: null
encoding: null
stores:
- outer
- softmax
dims:
- 8
- 16
criterion: isr
limit: 64
similarity: 1.0
trials: 2
queries: 64
seed: 0
device: auto
wandb:
  mode: disabled
  project: null
  entity: null
  group: null
