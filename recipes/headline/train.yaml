# The shipped headline model. README.md beside this file has the steps before and after.
model: google/flan-t5-base
dataset: runs/headline-data # written by prepare.py
output_dir: runs/headline
prompt_prefix: "Write a headline: "
styles: {headline: "Write a headline: "}
task: restate
language: en
max_source_tokens: 110
max_target_tokens: 32

length_method: lenemb
length_unit: bytes
max_trained_length: 100
max_source_share: 0.7
lora_rank: 12 # what fits in 10 MB at half precision
freeze_encoder: true
dropout: 0.0 # a single epoch

learning_rate: 6.0e-4
length_learning_rate: 4.0e-3
warmup_steps: 20
per_device_train_batch_size: 16
num_train_epochs: 1
save_steps: 200
validation_rows: 64
generation: {num_beams: 4, repeated_word_penalty: 6}
