format_version: 1
command: interference
keys: keys.npy
tensor: null
transpose: false
prepare: whitened
keys_fingerprint: 101f71e843027608
charset: null
text: null
font: null
face: 0
size: null
encoding: null
similarity: 0.9
seed: 0
device: auto
style: screen
figure_width: null
stores:
- outer
- gated-deltanet
- softmax
memories:
- 4
- 16
dim: 8
scenario: all
trials: 2
queries: 200
wandb:
  mode: auto
  project: null
  entity: null
  group: null
