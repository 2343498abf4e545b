format_version: 1
command: weights
keys: null
tensor: null
transpose: false
prepare: raw
keys_fingerprint: null
charset: null
text: null
font: null
face: 0
size: null
encoding: null
similarity: 1.0
seed: 0
device: auto
style: screen
figure_width: null
stores:
- outer
- relu
- relu2
- softmax
memories:
- 8
dim: 64
run: hybrid
char: null
wandb:
  mode: auto
  project: null
  entity: null
  group: null
