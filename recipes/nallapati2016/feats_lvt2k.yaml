# feats-lvt2k: the feature-rich encoder. Tags need the features extra, or tag_columns.
extends: words_lvt2k.yaml
output_dir: runs/feats-lvt2k
features: [pos, ner, tf, idf]
