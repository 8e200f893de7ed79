# See et al.'s coverage, as a short last phase. With --model CHECKPOINT, only that phase runs.
extends: pointer_generator.yaml
output_dir: runs/coverage
coverage: true
coverage_weight: 1.0
num_train_epochs: 0.25
first_phase: {coverage: false, coverage_weight: 0.0, num_train_epochs: 13}

small_setting:
  num_train_epochs: 2
  first_phase: {num_train_epochs: 8}
