# The shipped headline model: the shortening model, trained further on headlines. See README.md beside this file.
model: runs/shortening
dataset: runs/headline-data # written by prepare.py
output_dir: runs/headline
all_references: true
task: restate
prompt_prefix: "Write a headline: "
max_source_tokens: 110
max_target_tokens: 32

max_source_share: 0.6
length_jitter: 4
no_budget_rate: 0.15
dropout: 0.0

bf16: true
learning_rate: 5.0e-4
length_learning_rate: 2.0e-3
warmup_steps: 10
per_device_train_batch_size: 16
num_train_epochs: 1
save_steps: 200
validation_rows: 0
generation: {num_beams: 4}
