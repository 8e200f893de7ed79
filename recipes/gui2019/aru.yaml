# The attention refinement unit alone.
extends: pointer_generator.yaml
output_dir: runs/aru
refinement: true
