"""The Space. Its variables SEQCTL_MODEL, SEQCTL_REPLY_MODEL and SEQCTL_REVERSE_MODEL name the models."""

from os import getenv

import hf_seqctl
from hf_seqctl.demo import launch

if __name__ == "__main__":
    model = getenv("SEQCTL_MODEL", hf_seqctl.DEFAULT_MODEL)
    launch(model, getenv("SEQCTL_REPLY_MODEL"), getenv("SEQCTL_REVERSE_MODEL"))
