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
- noisy
memories:
- 6
- 16
similarity: null
scenario: null
char: null
device: auto
wandb:
  mode: auto
  project: null
  entity: null
  group: null
