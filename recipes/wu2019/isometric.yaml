# Translations within 10% of the source's length, spaces not counted, and an adapter that learns from them.
# --stage forward_synthesis stops at the translations.
extends: label_free_length.yaml
dataset: bentrevett/multi30k
source_column: en
output_dir: runs/isometric
model: google-t5/t5-small
prompt_prefix: "translate English to German: "

budget_range: null
relative_range: [0.9, 1.1]
budget_unit: nonspace
synthesis_beams: 8
synthesis_options: {repeated_word_penalty: 0.0}

length_unit: nonspace
max_trained_length: 200
generation: {repeated_word_penalty: 0.0}
