"""A picture of what a recurrent pointer model attends to, and how much it copies, as it writes.

python benchmarks/heat_map.py CHECKPOINT OUT.png [--text TEXT]
"""

import argparse
from pathlib import Path

import common
import torch
from matplotlib.figure import Figure
from torch import Tensor

import hf_seqctl
from hf_seqctl.models.rnn.words import first_modifier

TEXT = (
    "Police in Tarnwick said on Monday that a fire at the Halvorsen factory killed two workers and forced hundreds of "
    "people to leave their homes."
)
COLOUR = "#2171b5"


def words(model: hf_seqctl.SeqCtlModel, ids: list[int]) -> list[str]:
    """A label for each of the model's positions. Those that it has no word for get a star."""
    config, groups = model.backbone.config, list[list[int]]()
    for token in ids:
        if token < first_modifier(config):
            groups.append([])
        groups[-1].append(token)
    labels = []
    for group in groups:
        text = "(end)" if group[0] == config.eos_token_id else model.tokenizer.decode(group, skip_special_tokens=True)
        pieces = len(group) - len(config.tag_features)
        labels.append((text.strip() or "␣") + "*" * (pieces > 1 or group[0] >= config.source_vocab_size))
    return labels


def draw(source: list[str], written: list[str], attention: Tensor, copying: Tensor) -> Figure:
    figure = Figure(figsize=(3.6 + 0.26 * len(source), 2 + 0.26 * len(written)), layout="constrained")
    heat, bars = figure.subplots(1, 2, sharey=True, width_ratios=[len(source), 5])
    image = heat.imshow(attention, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    heat.set_xticks(range(len(source)), source, rotation=55, ha="right", rotation_mode="anchor", parse_math=False)
    heat.set_yticks(range(len(written)), written, parse_math=False)
    starred = any(word[1:].endswith("*") for word in source)
    heat.set(title="Attention", xlabel="Source" + " (* not in the vocabulary)" * starred, ylabel="Written")
    bars.barh(range(len(written)), copying, height=0.7, color=COLOUR)
    bars.set(title="Copy probability", xlim=(0, 1))
    bars.set_xticks([0, 0.5, 1], ["0", "0.5", "1"])
    bars.tick_params(left=False)
    heat.tick_params(length=0)
    for axes in (heat, bars):
        axes.spines[:].set_color("lightgrey")
    figure.colorbar(image, ax=heat, pad=0.01, ticks=[0, 0.5, 1], format="%g").outline.set_visible(False)
    return figure


def main() -> None:
    common.quiet()
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("checkpoint")
    parser.add_argument("out", type=Path)
    parser.add_argument("--text", default=TEXT)
    parser.add_argument("--words", type=int, default=16, help="the most to write")
    arguments = parser.parse_args()
    model = hf_seqctl.AutoSeqCtlModel.from_pretrained(arguments.checkpoint).eval()
    if not getattr(model.backbone.config, "pointer", None):
        parser.error(f"{arguments.checkpoint} is not a recurrent model with a pointer.")
    prompter = model.prompter
    source = prompter.source_ids([arguments.text])
    # A summariser's saved minimum would make it ramble on so short a source.
    written = model.generate(**prompter.source_batch(source), min_new_tokens=0, max_new_tokens=arguments.words)[:, 1:]
    with torch.no_grad():
        outputs = model.backbone(**prompter.pair_batch(source, written.tolist()))
    labels = words(model, source[0]), words(model, written[0].tolist())
    draw(*labels, outputs.cross_attentions[0][0, 0], outputs.copy_probabilities[0]).savefig(arguments.out, dpi=150)
    print(model.tokenizer.decode(written[0], skip_special_tokens=True))


if __name__ == "__main__":
    main()
