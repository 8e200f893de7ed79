# The refinement unit with the global variance loss alone.
extends: aru_variance.yaml
output_dir: runs/aru-global
local_variance_weight: 0.0
