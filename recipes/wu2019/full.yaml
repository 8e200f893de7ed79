# The whole strategy, with a small model trained from scratch. Give your own pairs and unpaired texts:
#   seqctl augment wu2019/full --dataset PAIRS --source_texts en.txt --target_texts de.txt
# With no texts, genuine_share of the pairs stay pairs, and the rest become two disjoint monolingual halves.
dataset: bentrevett/multi30k
source_column: en
target_column: de
genuine_share: 0.175
output_dir: runs/wu2019

model: rnn
vocabulary: subword
vocabulary_size: 4000
max_source_tokens: 80
max_target_tokens: 80
cell: gru
embedding_size: 256
hidden_size: 256
encoder_merge: concat
attention: additive
attention_size: 128
dropout: 0.4

label_smoothing_factor: 0.1
learning_rate: 3.0e-3
warmup_steps: 50
per_device_train_batch_size: 128
num_train_epochs: 40
save_steps: 1000
generation: {num_beams: 5}
noised_training: {num_train_epochs: 16}
clean_training: {num_train_epochs: 8, learning_rate: 2.0e-3}
