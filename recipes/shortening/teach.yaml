# The model learns from the texts that its checks chose and passed, so that its first candidate is right more often.
model: runs/shortening
dataset: runs/shortening-data/unlabelled.jsonl # written by prepare.py
output_dir: runs/shortening-taught

budget_unit: chars
budget_share: [0.35, 0.75]
synthesis_beams: 4
drop_flagged: true

length_jitter: 4
length_slack: 0.2
no_budget_rate: 0.15
dropout: 0.0
bf16: true
learning_rate: 1.0e-4
length_learning_rate: 2.0e-4
warmup_steps: 5
per_device_train_batch_size: 16
num_train_epochs: 1
validation_rows: 0
