# The whole strategy on a pretrained model, for any pair task. Set each direction's prompt for yours.
dataset: bentrevett/multi30k
source_column: en
target_column: de
genuine_share: 0.175
output_dir: runs/wu2019-pretrained

model: google/flan-t5-small
prompt_prefix: "Translate to German: "
backward_training: {prompt_prefix: "Translate to English: "}
lora_rank: 16
learning_rate: 1.0e-3
per_device_train_batch_size: 32
num_train_epochs: 2
generation: {num_beams: 4, max_new_tokens: 128}
clean_training: {num_train_epochs: 1, learning_rate: 3.0e-4}
