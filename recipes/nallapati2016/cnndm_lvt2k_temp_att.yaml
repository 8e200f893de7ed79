# words-lvt2k-temp-att on CNN/Daily Mail.
extends: cnndm_lvt2k.yaml
output_dir: runs/cnndm-lvt2k-temp-att
temporal_attention: true
