# words-lvt2k on Gigaword. The paper's 1sent and 2sent models differ only in how many sentences each source holds.
model: rnn
dataset: Harvard/gigaword
source_column: document
target_column: summary
output_dir: runs/words-lvt2k
vocabulary_size: 119505
target_vocabulary_size: 68885
truncate_sources: true

cell: gru
embedding_size: 200
hidden_size: 400
encoder_merge: concat
attention: additive
shortlist_size: 2000

torch_optimizer: Adadelta
learning_rate: 1.0 # PyTorch's scale for an unscaled Adadelta step; the paper gives 0.001 for its own code
lr_scheduler_type: constant
per_device_train_batch_size: 50
num_train_epochs: 15
save_steps: 10000
generation: {num_beams: 5, max_new_tokens: 30}

small_setting: # tens of thousands of pairs
  vocabulary_size: 20000
  target_vocabulary_size: 5000
  embedding_size: 128
  hidden_size: 192
  attention_size: 96
  dropout: 0.3
  torch_optimizer: null
  learning_rate: 3.0e-3
  lr_scheduler_type: linear
  per_device_train_batch_size: 128
  num_train_epochs: 6
