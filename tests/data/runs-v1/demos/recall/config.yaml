format_version: 1
command: recall
charset: kana
text: null
font: null
face: 0
size: 8
encoding: null
char: null
stores:
- outer
- softmax
memories:
- 4
- 16
dim: 64
similarity: 1.0
cue: key
damage: null
centre: true
run: null
trials: 2
queries: 8
seed: 0
device: auto
wandb:
  mode: disabled
  project: null
  entity: null
  group: null
