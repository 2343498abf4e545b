# Make M writes to eight keys, and ask for each key's latest glyph.
task: context
scenario: overwrite
steps: 500
lr: 2e-3
validate_every: 500
train_memories: 64
batch: 512
default_stores: [outer, softmax, softmax-rope, mamba2, gla, gated-deltanet, kda, mesanet, forgetting-attention, window]
