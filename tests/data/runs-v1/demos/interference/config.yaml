format_version: 1
command: interference
charset: null
text: null
font: null
face: 0
size: null
encoding: null
stores:
- delta
- relu2
memories:
- 4
- 16
dim: 8
similarity: 1.0
trials: 2
queries: 200
seed: 0
device: auto
wandb:
  mode: disabled
  project: null
  entity: null
  group: null
