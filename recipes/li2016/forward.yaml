# p(reply | message). docs/mmi.md has the commands that follow: the reverse model, tuning and evaluation.
model: google/flan-t5-small
dataset: runs/dailydialog # written by prepare.py from the Hub's li2017dailydialog/daily_dialog
output_dir: runs/dialogue-forward
prompt_prefix: "Reply to this message: "
max_source_tokens: 64
max_target_tokens: 40
lora_rank: 16
dropout: 0.0 # less than one epoch
learning_rate: 1.0e-3
warmup_steps: 20
per_device_train_batch_size: 32
max_steps: 350
save_steps: 175
generation: {max_new_tokens: 20}
