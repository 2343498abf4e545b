format_version: 1
command: long-context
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
- softmax
- softmax-su
- softmax-qwen
- softmax-yarn
memories:
- 16
- 256
dim: 64
trials: 2
queries: 48
wandb:
  mode: auto
  project: null
  entity: null
  group: null
