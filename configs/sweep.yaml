# Every store at every rate and seed, scored on the validation glyphs:
#   wandb sweep configs/sweep.yaml
#   wandb agent ENTITY/toyformer/SWEEP_ID     (on as many machines as you have)
name: stores-and-rates
project: toyformer
method: grid
metric:
  name: val/score
  goal: maximize
parameters:
  model.context_store:
    values: [outer, least-squares, relu, relu2, softmax]
  lr:
    values: [0.0003, 0.001, 0.003]
  seed:
    values: [0, 1, 2]
command:
  - ${env}
  - ${interpreter}
  - -m
  - toyformer
  - train
  - --tuning
  - ${args}
