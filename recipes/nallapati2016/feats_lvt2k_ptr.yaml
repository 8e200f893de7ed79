# feats-lvt2k-ptr: features and the switching generator-pointer.
extends: feats_lvt2k.yaml
output_dir: runs/feats-lvt2k-ptr
pointer: switch
