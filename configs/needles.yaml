# Write M glyphs, all but eight of them marked as filler, and ask for those eight.
task: context
scenario: needles
steps: 500
lr: 2e-3
validate_every: 500
train_memories: 64
batch: 512
default_stores: [outer, softmax, softmax-rope, mamba2, gla, gated-deltanet, kda, mesanet, forgetting-attention, window]
model:
  write_gate: true    # so that a layer can learn to leave the filler out
