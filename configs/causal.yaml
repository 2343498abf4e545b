# As in a language model: key and glyph are separate tokens, and every token writes and reads.
# An orthogonal start leaves causal least-squares at chance, and a higher rate harms outer.
task: causal
steps: 800
lr: 1e-3
validate_every: 400
