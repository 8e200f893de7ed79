# fixRng: the standard model, which must end in a range. The paper asks for min_length_bytes 5 below length_bytes.
extends: rnn.yaml
output_dir: runs/kikuchi2016-fixrng
generation: {length_strategy: fixrng, num_beams: 30}
