# LenInit as published: the decoder's memory cell starts as the length times a learned vector.
extends: rnn.yaml
output_dir: runs/kikuchi2016-leninit
length_method: leninit
