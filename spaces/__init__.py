"""The files of the Gradio Space, installed as `hf_seqctl.spaces`."""
