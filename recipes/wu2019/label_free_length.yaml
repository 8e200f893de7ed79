# Learned length with no labelled data: the model writes its own targets at many lengths, and an adapter learns them.
# Only sources are read, from --source_texts or from the data set's source column.
dataset: EdinburghNLP/xsum
source_column: document
output_dir: runs/label-free-length
model: google/flan-t5-small
prompt_prefix: "Write a headline: "

budget_range: [25, 85]
max_lines: 6000
synthesis_beams: 4
synthesis_options: {repeated_word_penalty: 4.0}

length_method: lenemb
max_trained_length: 90
length_jitter: 3
lora_rank: 16
freeze_encoder: true
dropout: 0.0
learning_rate: 3.0e-4
length_learning_rate: 4.0e-3
warmup_steps: 20
per_device_train_batch_size: 16
num_train_epochs: 1
generation: {num_beams: 4, repeated_word_penalty: 4.0}
