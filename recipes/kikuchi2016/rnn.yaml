# The paper's standard encoder-decoder, with no length input. fixlen.yaml and fixrng.yaml decode it in the paper's ways.
model: rnn
dataset: Harvard/gigaword
source_column: document
target_column: summary
output_dir: runs/kikuchi2016
vocabulary_size: 116875
target_vocabulary_size: 67564
truncate_sources: true

cell: lstm
embedding_size: 100
hidden_size: 200
attention: dot
length_jitter: 0

learning_rate: 1.0e-3
lr_scheduler_type: constant
max_grad_norm: 5.0
per_device_train_batch_size: 80
num_train_epochs: 20
save_steps: 10000
generation: {num_beams: 10, length_penalty: 0.0}

small_setting: # tens of thousands of pairs
  vocabulary_size: 20000
  target_vocabulary_size: 8000
  dropout: 0.3
  learning_rate: 4.0e-3
  lr_scheduler_type: linear
  per_device_train_batch_size: 128
  num_train_epochs: 8
