"""Our `generate` beside stock's on a GPU, with nothing downloaded: random weights of real shapes, and 32 tokens out.

    python benchmarks/cuda_speed.py

The budget is checked at every step and never binds, so both write the same number of tokens. The last column counts
the times that the host waits for the GPU.
"""

import argparse
import itertools
import string
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import common
import torch
import transformers as hf
from timing import median_seconds
from tokenizers import Tokenizer, decoders, models

import hf_seqctl
from hf_seqctl.metrics.report import markdown_table

TOKENS = 32
IDS = {"pad_token_id": 0, "eos_token_id": 1, "bos_token_id": 2, "decoder_start_token_id": 0}
#: The shape of each model, and the length of its sources.
SHAPES = {
    "flan-t5-small": (hf.T5Config(d_ff=1024, num_layers=8, num_heads=6, feed_forward_proj="gated-gelu", **IDS), 48),
    "bart-large": (hf.BartConfig(forced_eos_token_id=None, **IDS), 800),
    "SmolLM2-135M": (
        hf.LlamaConfig(
            vocab_size=49152,
            hidden_size=576,
            intermediate_size=1536,
            num_hidden_layers=30,
            num_attention_heads=9,
            num_key_value_heads=3,
            **IDS,
        ),
        300,
    ),
}


def made_up_tokenizer(size: int) -> hf.PreTrainedTokenizerBase:
    words = ("▁" + "".join(letters) for letters in itertools.product(string.ascii_lowercase, repeat=4))
    pieces = ["<pad>", "</s>", "<s>", *itertools.islice(words, size - 3)]
    backend = Tokenizer(models.Unigram([(piece, -1.0) for piece in pieces]))
    backend.decoder = decoders.Metaspace()
    return hf.TokenizersBackend(tokenizer_object=backend, pad_token="<pad>", eos_token="</s>", bos_token="<s>")


def megabytes_and_waits(run: Callable[[], Any]) -> tuple[float, float]:
    """Peak memory beyond what is already held, and synchronisations for each token."""
    held = torch.cuda.memory_allocated()
    torch.cuda.reset_peak_memory_stats()
    with warnings.catch_warnings(record=True, action="always") as caught:
        torch.cuda.set_sync_debug_mode("warn")
        run()
        torch.cuda.set_sync_debug_mode("default")
    waits = sum("synchronizing" in str(warning.message) for warning in caught)
    return (torch.cuda.max_memory_allocated() - held) / 2**20, waits / TOKENS


def main() -> None:
    common.quiet()
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--dtype", default="bfloat16")
    parser.add_argument("--batches", type=int, nargs="+", default=[1, 32, 128])
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    table, options = [], {"num_beams": 4, "min_new_tokens": TOKENS, "max_new_tokens": TOKENS}
    for name, (config, length) in SHAPES.items():
        kind = hf.AutoModelForSeq2SeqLM if config.is_encoder_decoder else hf.AutoModelForCausalLM
        with torch.device("cuda"):
            stock = kind.from_config(config, dtype=getattr(torch, arguments.dtype)).eval()
        model = hf_seqctl.control(stock, made_up_tokenizer(config.vocab_size))
        for size in arguments.batches:
            ids = torch.randint(3, config.vocab_size, (size, length), device="cuda")
            inputs = {"input_ids": ids, "attention_mask": torch.ones_like(ids), **options}
            runs = {
                "stock": partial(stock.generate, **inputs),
                "ours": partial(model.generate, **inputs, length_bytes=1000),
            }
            median_seconds(runs, 1)
            megabytes, waits = zip(*map(megabytes_and_waits, runs.values()), strict=True)
            theirs, ours = median_seconds(runs, arguments.repeats).values()
            pairs = ("{:.0f} / {:.0f}".format(*pair) for pair in (megabytes, waits))
            table.append([name, str(size), f"{size / ours:.1f}", f"{theirs / ours:.2f}", *pairs])
    print(torch.cuda.get_device_name(), torch.__version__)
    print(markdown_table(["shape", "batch", "texts/s", "x stock", "MB: stock / ours", "waits a step"], table))


if __name__ == "__main__":
    main()
