format_version: 1
command: recall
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
- 16
dim: 8
scenario: recent
cue: key
damage: null
centre: true
run: null
trials: 2
queries: 64
wandb:
  mode: auto
  project: null
  entity: null
  group: null
