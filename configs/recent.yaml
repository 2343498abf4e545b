# Write M glyphs, and ask for the last eight.
task: context
scenario: recent
steps: 500
lr: 2e-3
validate_every: 500
train_memories: 64
batch: 512
default_stores: [outer, softmax, softmax-rope, mamba2, gla, gated-deltanet, kda, mesanet, forgetting-attention, window]
