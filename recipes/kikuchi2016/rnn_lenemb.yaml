# LenEmb as published: an embedding of the remaining bytes at every step.
extends: rnn.yaml
output_dir: runs/kikuchi2016-lenemb
length_method: lenemb
