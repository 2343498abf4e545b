format_version: 1
command: gradient
charset: kana
text: null
font: null
face: 0
size: 8
encoding: null
char: null
stores:
- outer
steps: 2
lr: 2.0
similarity: 1.0
seed: 0
device: auto
wandb:
  mode: disabled
  project: null
  entity: null
  group: null
