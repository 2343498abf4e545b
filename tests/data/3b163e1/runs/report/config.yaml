format_version: 1
command: report
stores: null
labels: null
colors: null
panels: null
style: screen
figure_width: null
folders:
- comparison
- capacity
device: auto
wandb:
  mode: auto
  project: null
  entity: null
  group: null
