# LenEmb on a pretrained backbone: the remaining length at every step. Any T5, BART or Llama-style model works.
model: google/flan-t5-small
dataset: EdinburghNLP/xsum
source_column: document
target_column: summary
output_dir: runs/lenemb
prompt_prefix: "Summarize: "
max_source_tokens: 256
truncate_sources: true

length_method: lenemb
length_unit: bytes
max_trained_length: 200
lora_rank: 16

learning_rate: 6.0e-4
length_learning_rate: 4.0e-3
warmup_steps: 20
per_device_train_batch_size: 16
max_steps: 2000
generation: {num_beams: 4}
