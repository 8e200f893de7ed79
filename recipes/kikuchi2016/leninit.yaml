# LenInit on a pretrained backbone: the total length, once.
extends: lenemb.yaml
output_dir: runs/leninit
length_method: leninit
