# The refinement unit with the local variance loss alone.
extends: aru_variance.yaml
output_dir: runs/aru-local
global_variance_weight: 0.0
