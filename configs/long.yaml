# Attention that is trained on at most 128 memories, and recalls among a million.
# Crowded keys teach it to keep the glyph out of the key. They cost the other stores some recall.
task: context
steps: 1200
lr: 1.5e-3
validate_every: 400
crowding: 0.5
default_stores: [softmax]
