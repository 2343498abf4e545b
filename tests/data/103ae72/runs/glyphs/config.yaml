format_version: 1
command: glyphs
charset: kana
text: null
font: null
face: 0
size: 8
encoding: null
style: screen
figure_width: null
export: false
device: auto
wandb:
  mode: auto
  project: null
  entity: null
  group: null
