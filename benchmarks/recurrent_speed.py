"""Training speed of a recurrent recipe with and without its shortlist, and beside JoeyNMT's model of its size.

    python benchmarks/recurrent_speed.py DATA kikuchi2016/rnn --small --joeynmt
    python benchmarks/recurrent_speed.py DATA nallapati2016/words_lvt2k --words 50000

All take whole steps (forward, backward, clipping, the recipe's optimiser) on the same length-grouped batches, in
alternating runs. Tokens are target words. The minutes are those of all the recipe's steps, without validation.
"""

import argparse
import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from types import SimpleNamespace
from typing import Any

import common
import torch
from timing import median_seconds
from torch import Tensor, nn
from transformers.trainer_pt_utils import get_length_grouped_indices

from hf_seqctl import RnnSeq2SeqConfig, RnnSeq2SeqForConditionalGeneration
from hf_seqctl.metrics.report import markdown_table
from hf_seqctl.models.rnn.words import WordReader, embeddable
from hf_seqctl.training.building import build_model
from hf_seqctl.training.collating import Collator
from hf_seqctl.training.examples import Examples
from hf_seqctl.training.recipe import Recipe

Batch = dict[str, Any]
System = tuple[nn.Module, list[Callable[[], Tensor]]]  #: A model, and its loss on each batch.


def ours(config: RnnSeq2SeqConfig, batches: list[Batch], **changes: Any) -> System:
    model = RnnSeq2SeqForConditionalGeneration(RnnSeq2SeqConfig.from_dict(config.to_dict() | changes))
    if config.length_method == "lenemb":  # Their values do not affect the time.
        model.length_input.costs.fill_(5)
    return model, [partial(lambda batch: model(**batch).loss, batch) for batch in batches]


def joeynmt(config: RnnSeq2SeqConfig, batches: list[Batch]) -> System:
    from joeynmt.batch import Batch as JoeyBatch
    from joeynmt.model import build_model as build_joey
    from joeynmt.vocabulary import Vocabulary

    specials = ("pad", "eos", "unk", "bos")
    symbols = SimpleNamespace(sep_token=None, lang_tags=[], unk_id=0, pad_id=1, bos_id=2, eos_id=3)
    vars(symbols).update({f"{name}_token": name for name in specials})
    sizes = config.source_vocab_size, config.target_vocab_size
    side = {"rnn_type": config.cell, "hidden_size": config.hidden_size, "num_layers": config.num_layers}
    side |= {"embeddings": {"embedding_dim": config.embedding_size, "dropout": config.dropout}}
    decoder = {"attention": "luong" if config.attention == "dot" else "bahdanau", "input_feeding": config.input_feeding}
    settings = {"encoder": side, "decoder": side | decoder | {"type": "recurrent", "hidden_dropout": config.dropout}}
    model = build_joey(settings, *(Vocabulary(list(map(str, range(len(specials), size))), symbols) for size in sizes))
    model.loss_function = "crossentropy", 0.0
    special_ids = torch.tensor([getattr(symbols, f"{name}_id") for name in specials])

    def ids(words: Tensor, size: int) -> Tensor:
        known = embeddable(words.masked_fill(words >= size, config.unk_token_id), config)
        return torch.where(known < len(specials), special_ids[known.clamp(max=len(specials) - 1)], known)

    def prepared(batch: Batch) -> Callable[[], Tensor]:
        reader = WordReader(config)
        words, labels = reader.sources(batch["input_ids"], batch["attention_mask"])[0], reader.targets(batch["labels"])
        lengths, order = (words >= 0).sum(dim=1).sort(descending=True)
        target = nn.functional.pad(ids(labels[order], sizes[1]), (1, 0), value=symbols.bos_id)
        rest = order, torch.device("cpu"), symbols.pad_id, symbols.eos_id
        inputs = vars(JoeyBatch(ids(words[order], sizes[0]), lengths, None, target, None, *rest))
        return lambda: model(return_type="loss", **inputs)[0] / inputs["ntokens"]

    return model, list(map(prepared, batches))


def stepper(system: System, recipe: Recipe) -> Callable[[], None]:
    model, losses = system
    kind: Any = partial(torch.optim.AdamW, fused=True)  # The trainer's default.
    if recipe.torch_optimizer:
        kind = partial(getattr(torch.optim, recipe.torch_optimizer), **recipe.torch_optimizer_args)
    optimizer = kind(model.train().parameters(), lr=recipe.trainer["learning_rate"])

    def run() -> None:
        for loss in losses:
            loss().backward()
            nn.utils.clip_grad_norm_(model.parameters(), recipe.trainer.get("max_grad_norm", 1.0))
            optimizer.step()
            optimizer.zero_grad()

    return run


def prepare(recipe: Recipe, steps: int, words: int | None) -> tuple[RnnSeq2SeqConfig, list[Batch]]:
    """With `words`, both sides have the corpus's most frequent words, that many."""
    if words:
        recipe = replace(recipe, vocabulary_size=words, target_vocabulary_size=None)
    pairs, size = recipe.load("train"), recipe.trainer["per_device_train_batch_size"]
    model = build_model(recipe, pairs)
    config = model.backbone.config
    if words:
        config.target_vocab_size = config.source_vocab_size
    rows = Examples(pairs.select(range(min(50 * size, len(pairs)))), "train", model, recipe).rows
    order = get_length_grouped_indices(list(rows["length"]), size, 50, torch.Generator().manual_seed(0))
    starts = [size * math.floor((step + 0.5) / steps * (len(rows) // size)) for step in range(steps)]
    return config, [Collator(model, recipe)(rows.select(order[start : start + size]).to_list()) for start in starts]


def main() -> None:
    common.quiet()
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("recipe")
    parser.add_argument("--small", action="store_true")
    parser.add_argument("--joeynmt", action="store_true", help="needs the joeynmt package")
    parser.add_argument("--words", type=int, help="the vocabulary of both sides; default: the recipe's")
    parser.add_argument("--steps", type=int, default=4)
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    recipe = Recipe.from_file(arguments.recipe, dataset=arguments.data, small=arguments.small)
    config, batches = prepare(recipe, arguments.steps, arguments.words)
    systems = {"JoeyNMT": joeynmt(config, batches)} if arguments.joeynmt else {}
    systems["ours, whole softmax"] = ours(config, batches, shortlist_size=None)
    if config.shortlist_size:
        systems[f"ours, shortlist of {config.shortlist_size}"] = ours(config, batches)
    seconds = median_seconds({name: stepper(system, recipe) for name, system in systems.items()}, arguments.repeats)
    tokens = sum(int((WordReader(config).targets(batch["labels"]) >= 0).sum()) for batch in batches)
    epoch = math.ceil(len(recipe.load("train")) / recipe.trainer["per_device_train_batch_size"])
    steps = epoch * recipe.trainer["num_train_epochs"]
    first, table = next(iter(seconds.values())), []
    for name, value in seconds.items():
        weights = sum(weight.numel() for weight in systems[name][0].parameters())
        cells = f"{weights / 1e6:.1f}", f"{value / len(batches):.3f}", f"{tokens / value:.0f}", f"{first / value:.2f}"
        table.append([name, *cells, f"{steps * value / len(batches) / 60:.1f}"])
    print(f"{config.source_vocab_size} source and {config.target_vocab_size} target words")
    print(
        markdown_table(
            ["system", "M weights", "s/step", "tokens/s", "x first", f"minutes for {steps:.0f} steps"], table
        )
    )


if __name__ == "__main__":
    main()
