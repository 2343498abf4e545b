format_version: 1
command: edit
style: screen
figure_width: null
run: held
char: あ
into: い
stores: null
device: auto
wandb:
  mode: auto
  project: null
  entity: null
  group: null
