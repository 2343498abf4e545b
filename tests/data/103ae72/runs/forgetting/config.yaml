format_version: 1
command: forgetting
keys: null
tensor: null
transpose: false
prepare: raw
keys_fingerprint: null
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
- gated-deltanet
- softmax
memories:
- 12
ages:
- 0
- 3
- 10
dim: 64
trials: 4
wandb:
  mode: auto
  project: null
  entity: null
  group: null
