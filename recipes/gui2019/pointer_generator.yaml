# The pointer-generator of See et al. 2017, at the sizes of Gui et al. 2019.
model: rnn
dataset: abisee/cnn_dailymail
dataset_config: 3.0.0
source_column: article
target_column: highlights
output_dir: runs/pointer-generator
vocabulary_size: 50000
max_source_tokens: 400
max_target_tokens: 100
truncate_sources: true

cell: lstm
embedding_size: 256
hidden_size: 256
encoder_merge: concat
attention: additive
pointer: generator

torch_optimizer: Adagrad
torch_optimizer_args: {initial_accumulator_value: 0.1}
learning_rate: 0.15
lr_scheduler_type: constant
max_grad_norm: 2.0
per_device_train_batch_size: 64
num_train_epochs: 13
save_steps: 5000
generation: {num_beams: 4, min_new_tokens: 35}

small_setting: # a few thousand articles
  vocabulary_size: 10000
  target_vocabulary_size: 3000
  max_source_tokens: 200
  embedding_size: 96
  hidden_size: 128
  attention_size: 64
  dropout: 0.2
  torch_optimizer: null
  learning_rate: 4.0e-3
  lr_scheduler_type: linear
  per_device_train_batch_size: 32
  num_train_epochs: 8
