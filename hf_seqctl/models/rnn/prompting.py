"""Text to ids for the recurrent model: each word's pieces, then its tags."""

from bisect import bisect_left
from collections.abc import Sequence
from typing import Any

from ...content.stand_ins import StandIns
from ...runtime.prompting import Prompter
from .tagging import Tags, tags_of
from .vocabulary import OTHER_TAG, tag_token
from .words import first_modifier


class RnnPrompter(Prompter):
    def source_ids(self, sources: Sequence[Any]) -> list[list[int]]:
        config = self.backbone.config
        if not config.tag_features:
            return super().source_ids(sources)
        encoded = self.tokenizer([self._prompt(source) for source in sources], return_offsets_mapping=True)
        tags = tags_of(sources, config.tagger, config.tag_features)
        return list(map(self._with_tags, encoded["input_ids"], encoded["offset_mapping"], tags))

    def _with_tags(self, ids: list[int], offsets: list[tuple[int, int]], tags: Tags) -> list[int]:
        """A word takes the tags at its last character."""
        ends, names = tags
        config, lookup = self.backbone.config, self.tokenizer.backend_tokenizer.token_to_id
        modifier, result = first_modifier(config), []
        for token, following, (_, end) in zip(ids, ids[1:], offsets, strict=False):
            result.append(token)
            if following < modifier:
                place = bisect_left(ends, end - len(self.prefix))
                for feature in config.tag_features:
                    name = names[feature][place] if end > len(self.prefix) and place < len(ends) else OTHER_TAG
                    result.append(lookup(tag_token(feature, name)) or lookup(tag_token(feature, OTHER_TAG)))
        return result + ids[-1:]

    def source_texts(self, rows: Sequence[Sequence[int]]) -> list[str]:
        """Tags decode to nothing, so this needs no tagger."""
        return Prompter(self.backbone, self.tokenizer, self.prefix, self.suffix).source_texts(rows)

    def legible(self, text: str, terms: Sequence[str] = ()) -> tuple[str, StandIns]:
        """It reads any word by its pieces, and its tags belong to the text as it is."""
        return text, StandIns()

    def positions(self, ids: Sequence[int]) -> int:
        return len(self._word_starts(ids))

    def shortened_ids(self, source: str, limit: int) -> list[int]:
        ids = self.source_ids([source])[0]
        starts = self._word_starts(ids)
        return ids if len(starts) <= limit else ids[: starts[limit - 1]] + ids[-1:]

    def _word_starts(self, ids: Sequence[int]) -> list[int]:
        modifier = first_modifier(self.backbone.config)
        return [place for place, token in enumerate(ids) if token < modifier]
