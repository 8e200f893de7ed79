"""A pretrained backbone plus learned length."""
