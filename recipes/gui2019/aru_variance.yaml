# The full model: likelihood alone, then both variance losses. With --model CHECKPOINT, only the second phase runs.
extends: aru.yaml
output_dir: runs/aru-variance
local_variance_weight: 1.0e-3
global_variance_weight: 50.0
num_train_epochs: 1
first_phase: {local_variance_weight: 0.0, global_variance_weight: 0.0, num_train_epochs: 13}

small_setting:
  num_train_epochs: 2
  first_phase: {num_train_epochs: 8}
