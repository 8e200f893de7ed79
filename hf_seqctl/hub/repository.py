"""One upload to one repository, with the rules that models, data sets and Spaces share."""

import logging
from collections.abc import Sequence
from pathlib import Path

from huggingface_hub import CommitInfo, HfApi, get_token
from huggingface_hub.errors import HFValidationError, RepositoryNotFoundError
from huggingface_hub.utils import filter_repo_objects, validate_repo_id

from . import readme
from .readme import Readme

logger = logging.getLogger(__name__)


def looks_like_id(name: str) -> bool:
    """Whether `name` has the form of a Hub id, and is no local path."""
    try:
        validate_repo_id(name)
    except HFValidationError:
        return False
    return not Path(name).exists()


class Repository:
    """Where an upload goes. Nothing is created before `upload`, so a refusal leaves the Hub as it was.

    Args:
        private: Anything but False means private: a new repository is made so, and a public one is refused.
        revision: A branch, which is made if it is missing.
    """

    def __init__(
        self,
        repo_id: str,
        kind: str,
        *,
        private: bool | None = None,
        token: str | bool | None = None,
        revision: str | None = None,
        create_pr: bool = False,
        commit_message: str | None = None,
        commit_description: str | None = None,
    ) -> None:
        validate_repo_id(repo_id)
        found = get_token() if token in (None, True) else token
        if not isinstance(found, str) or not found:
            raise ValueError("Uploading needs a token that can write. Run `hf auth login`, or set HF_TOKEN.")
        self.api, self._token = HfApi(token=found), found
        self.id = repo_id if "/" in repo_id else f"{self.api.whoami()['name']}/{repo_id}"
        self.kind, self.private, self.revision, self.create_pr = kind, private is not False, revision, create_pr
        self.message, self.description = commit_message or f"Upload {kind} with hf_seqctl", commit_description
        self._check_visibility()

    def _check_visibility(self) -> None:
        try:
            is_private = self.api.repo_info(self.id, repo_type=self.kind).private
        except RepositoryNotFoundError:
            return
        if self.private and not is_private:
            raise ValueError(f"{self.id} exists and is public. To upload there, pass private=False (--public).")
        if is_private and not self.private:
            logger.warning("%s exists and stays private; its settings on the Hub can make it public.", self.id)

    def is_on_hub(self, name: str, kind: str = "model") -> bool:
        return looks_like_id(name) and self.api.repo_exists(name, repo_type=kind)

    def check_models_exist(self, names: Sequence[str]) -> None:
        for name in names:
            if not self.is_on_hub(name):
                raise ValueError(
                    f"The upload would not work elsewhere: it needs the model {name!r}, which is neither a folder "
                    "here nor a Hub repository that your token can read."
                )

    def upload(self, staged: Path, card: Readme, marker: str, replaces: Sequence[str]) -> CommitInfo:
        """Commit the files in `staged`, a folder of our own, and the card.

        Args:
            marker: A file that shows a repository to be of this sort.
            replaces: Patterns of files that an earlier upload may have left. They are deleted unless staged again.
        """
        card_path = staged / readme.NAME
        card_path.write_text(card.stamped(), encoding="utf-8")
        self._check_no_token(staged)
        sdk = "gradio" if self.kind == "space" else None
        self.api.create_repo(self.id, repo_type=self.kind, private=self.private, exist_ok=True, space_sdk=sdk)
        if self.revision and not self.create_pr and not self.revision.startswith("refs/pr/"):
            self.api.create_branch(self.id, repo_type=self.kind, branch=self.revision, exist_ok=True)
        files = self.api.list_repo_files(self.id, repo_type=self.kind, revision=self.revision)
        if marker not in files and (foreign := list(filter_repo_objects(files, allow_patterns=list(replaces)))):
            raise ValueError(
                f"{self.id} holds other work, such as {foreign[0]}, that would be lost. Choose another id."
            )
        if readme.NAME in files:
            path = self.api.hf_hub_download(self.id, readme.NAME, repo_type=self.kind, revision=self.revision)
            if new := card.replacing(Readme.parse(Path(path).read_text(encoding="utf-8-sig"))):
                card_path.write_text(new.stamped(), encoding="utf-8")
            else:
                card_path.unlink()
                logger.warning("%s keeps your own README.md. Delete it there to have it replaced.", self.id)
        return self.api.upload_folder(
            repo_id=self.id,
            repo_type=self.kind,
            folder_path=staged,
            delete_patterns=list(replaces),
            revision=self.revision,
            create_pr=self.create_pr,
            commit_message=self.message,
            commit_description=self.description,
        )

    def _check_no_token(self, staged: Path) -> None:
        for path in staged.rglob("*"):
            is_text = path.is_file() and path.suffix not in (".safetensors", ".parquet")
            if is_text and self._token.encode() in path.read_bytes():
                raise ValueError(f"{path.relative_to(staged)} contains your Hub token. Remove it, and upload again.")
