# As in a language model: key and glyph are separate tokens, and every token writes and reads.
# With Muon no layer needs a special initialisation, so a module of your own competes on equal terms.
task: causal
optimizer: muon
steps: 500
curriculum: 0.7
lr: 4e-3
validate_every: 250
model:
  orthogonal: false
  head_start: false
