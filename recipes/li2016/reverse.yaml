# p(message | reply), for MMI-bidi.
extends: forward.yaml
output_dir: runs/dialogue-reverse
swap_columns: true
prompt_prefix: "Write the message that this replies to: "
