format_version: 1
command: evaluate
charset: null
text: null
font: null
face: 0
size: null
encoding: null
style: screen
figure_width: null
folders:
- varied
memories:
- 6
similarity: 0.9
scenario: null
char: null
device: auto
wandb:
  mode: auto
  project: null
  entity: null
  group: null
