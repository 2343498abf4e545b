format_version: 1
command: long-context
charset: null
text: null
font: null
face: 0
size: null
encoding: null
stores:
- softmax-su
memories:
- 16
- 600
dim: 8
similarity: 1.0
trials: 1
queries: 48
seed: 0
device: auto
wandb:
  mode: disabled
  project: null
  entity: null
  group: null
