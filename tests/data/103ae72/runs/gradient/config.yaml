format_version: 1
command: gradient
charset: kana
text: null
font: null
face: 0
size: 8
encoding: null
similarity: 1.0
seed: 0
device: auto
style: screen
figure_width: null
char: null
stores:
- outer
steps: 4
lr: 2.0
wandb:
  mode: auto
  project: null
  entity: null
  group: null
