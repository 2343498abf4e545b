format_version: 1
command: forgetting
dim: 64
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
style: screen
figure_width: null
similarity: 1.0
seed: 0
device: auto
stores:
- outer
- gated-deltanet
- softmax
memories:
- 12
run: null
char: null
ages:
- 0
- 3
- 10
trials: 4
wandb:
  mode: auto
  project: null
  entity: null
  group: null
