format_version: 1
command: capacity
charset: null
text: null
font: null
face: 0
size: null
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
dims:
- 4
- 8
criterion: isr
limit: 64
trials: 2
queries: 64
wandb:
  mode: auto
  project: null
  entity: null
  group: null
