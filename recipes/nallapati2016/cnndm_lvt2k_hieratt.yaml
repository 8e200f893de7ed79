# words-lvt2k-hieratt on CNN/Daily Mail.
extends: cnndm_lvt2k.yaml
output_dir: runs/cnndm-lvt2k-hieratt
hierarchical: true
