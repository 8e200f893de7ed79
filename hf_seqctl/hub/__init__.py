"""Publishing on the Hugging Face Hub, and the code that lets stock transformers load what we save."""

from .dataset import push_dataset
from .shims import add_custom_generate
from .space import push_space

__all__ = ["add_custom_generate", "push_dataset", "push_space"]
