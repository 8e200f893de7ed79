"""Batches of similar length, so that little is padding and memory stays bounded."""

from collections.abc import Iterator, Sequence


def length_batches(lengths: Sequence[int], most_rows: int, most_tokens: int) -> Iterator[list[int]]:
    """Indices into `lengths`, shortest first. With padding, a batch has at most `most_tokens` unless it is one row."""
    batch: list[int] = []
    for index in sorted(range(len(lengths)), key=lengths.__getitem__):
        if batch and (len(batch) == most_rows or (len(batch) + 1) * lengths[index] > most_tokens):
            yield batch
            batch = []
        batch.append(index)
    if batch:
        yield batch
