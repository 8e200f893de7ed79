# words-lvt2k on CNN/Daily Mail.
extends: words_lvt2k.yaml
dataset: abisee/cnn_dailymail
dataset_config: 3.0.0
source_column: article
target_column: highlights
output_dir: runs/cnndm-lvt2k
vocabulary_size: 150000
target_vocabulary_size: 60000
max_source_tokens: 800
max_target_tokens: 100
embedding_size: 100
hidden_size: 200
generation: {max_new_tokens: 100}

small_setting: # a few thousand articles
  max_source_tokens: 200
  hidden_size: 128
  attention_size: 64
  per_device_train_batch_size: 32
