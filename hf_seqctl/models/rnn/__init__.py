"""The papers' attentional RNN encoder-decoder, in parts that combine."""
