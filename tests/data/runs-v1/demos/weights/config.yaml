format_version: 1
command: weights
charset: null
text: null
font: null
face: 0
size: null
encoding: null
stores:
- relu
memories:
- 8
dim: 64
similarity: 1.0
seed: 0
device: auto
wandb:
  mode: disabled
  project: null
  entity: null
  group: null
