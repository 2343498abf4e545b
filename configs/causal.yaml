# As in a language model: key and glyph are separate tokens, and every token writes and reads.
task: causal
steps: 800
lr: 2e-3
validate_every: 400
model:
  orthogonal: true
