"""What runs one step of a model: plain torch, torch tuned for the CPU, or int8 graphs."""
