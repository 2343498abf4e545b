format_version: 1
command: glyphs
charset: null
text: abc
font: null
face: 0
size: 8
encoding: null
export: false
device: auto
wandb:
  mode: auto
  project: null
  entity: null
  group: null
