# words-lvt5k: a longer shortlist.
extends: words_lvt2k.yaml
output_dir: runs/words-lvt5k
shortlist_size: 5000
