# The shipped shortening model. build.py beside this file runs this and the steps before and after.
model: google/flan-t5-base
dataset: runs/shortening-data # written by prepare.py
output_dir: runs/shortening
all_references: true
task: shorten
language: en
prompt_prefix: "Shorten: "
styles:
  message: "Text message: "
  subtitle: "Subtitle: "
  description: "Describe the page: "
  title: "Page title: "
  headline: "Write a headline: "
max_source_tokens: 256
max_target_tokens: 96
truncate_sources: true

length_method: lenemb
length_unit: chars
max_trained_length: 280
max_source_share: 1.0
length_jitter: 4
length_slack: 0.2 # a budget is a ceiling, not a length to fill
no_budget_rate: 0.15 # the check for unfinished texts asks the model with no length told
lora_rank: 12 # 10.6 MB at half precision
dropout: 0.0

bf16: true
learning_rate: 1.2e-3
length_learning_rate: 4.0e-3
warmup_steps: 30
per_device_train_batch_size: 8
num_train_epochs: 1.3
save_steps: 150
validation_rows: 0
generation: {num_beams: 4}
