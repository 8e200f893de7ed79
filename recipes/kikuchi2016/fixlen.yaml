# fixLen: the standard model, which may not end before the limit.
extends: rnn.yaml
output_dir: runs/kikuchi2016-fixlen
generation: {length_strategy: fixlen}
