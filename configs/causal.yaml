# As in a language model: key and glyph are separate tokens, and every token writes and reads.
task: causal
steps: 2000
lr: 1e-3
