# The paper's own dialogue model: four LSTM layers and no attention. Add --swap_columns for the reverse model.
model: rnn
dataset: runs/dailydialog # written by prepare.py
output_dir: runs/dialogue-lstm
vocabulary_size: 50000
truncate_sources: true

cell: lstm
num_layers: 4
embedding_size: 1000
hidden_size: 1000
attention: none
initializer_range: 0.08

optim: sgd
learning_rate: 0.1
lr_scheduler_type: constant
max_grad_norm: 1.0
per_device_train_batch_size: 256
num_train_epochs: 8
save_steps: 10000
generation: {max_new_tokens: 20}

small_setting: # tens of thousands of pairs
  vocabulary_size: 6000
  num_layers: 2
  embedding_size: 128
  hidden_size: 192
  dropout: 0.2
  optim: adamw_torch_fused
  learning_rate: 3.0e-3
  lr_scheduler_type: linear
  num_train_epochs: 4
