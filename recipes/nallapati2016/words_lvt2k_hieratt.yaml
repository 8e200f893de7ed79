# words-lvt2k-2sent-hieratt: attention over words and sentences.
extends: words_lvt2k.yaml
output_dir: runs/words-lvt2k-hieratt
hierarchical: true
