# Glyphs in the context: M tokens that each hold a key and a glyph, then queries.
task: context
steps: 600
lr: 1.6e-3
validate_every: 300
batch: 256
train_memories: 128
flip: 0.3
model:
  context_store: softmax
  weight_store: relu2
  width: 256          # a glyph has 256 pixels; a narrower model cannot draw it exactly
  depth: 1
  heads: 1
  key_dim: 16
  weight_memories: 256
  orthogonal: true
