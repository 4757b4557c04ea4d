"""Models on the Hugging Face Hub, named `hf://owner/name` or `hf://owner/name@revision`."""

import logging
import re
from pathlib import Path
from typing import TypeVar

from npm.support.errors import DownloadError, LimitError, MissingKeyError, ModelError, NowcastError

HUB_FORM = "hf://OWNER/NAME"
TIMEOUT = 10  # seconds to wait for the Hub's first answer
MAX_CARD_BYTES = 20_000_000

_PART = r"[A-Za-z0-9_][A-Za-z0-9_.-]*"
_NAME = re.compile(rf"hf://(?P<repository>{_PART}/{_PART})/?(@(?P<revision>{_PART}(/{_PART})*))?")
_LOG_IN = "Log in with `hf auth login`, or set HF_TOKEN."

Model = TypeVar("Model")


class HubName(str):
    """The name of a model on the Hub, which keeps to the commit that it first led to.

    A branch may move at any time. Work that loads its model more than once, or sends the name to a cluster,
    holds one of these, and so uses one set of weights throughout.
    """

    def __init__(self, name: str) -> None:
        self._commits: dict[str, str] = {}  # by name

    def without(self, ending: str) -> "HubName":
        """A shorter name that shares this one's commit."""
        shorter = HubName(self.removesuffix(ending))
        shorter._commits = self._commits
        return shorter

    def folder(self) -> Path:
        """The folder in huggingface_hub's cache that holds the model's two files, both from one commit."""
        from huggingface_hub import hf_hub_download

        from npm.nowcasters.model_folder import CARD_FILE, WEIGHTS_FILE  # torch is slow to import

        if not (parts := _NAME.fullmatch(self)):
            raise ModelError(f"{str(self)!r} is not of the form {HUB_FORM} or {HUB_FORM}@REVISION.")
        repository, revision = parts["repository"], self._commits.get(str(self), parts["revision"] or "main")
        try:
            if _is_cached_commit(repository, revision, CARD_FILE, WEIGHTS_FILE):
                offline, unreachable = True, False
            else:
                offline = unreachable = not _hub_answers(repository, revision, CARD_FILE)
            card = hf_hub_download(repository, CARD_FILE, revision=revision, local_files_only=offline)
            folder = Path(card).parent  # it is named for the commit
            _refuse_custom_networks(folder, self)
            hf_hub_download(repository, WEIGHTS_FILE, revision=folder.name, local_files_only=offline)
        except NowcastError:
            raise
        except Exception as error:
            # Neither its text nor its traceback is passed on: one about a malformed header quotes the token.
            raise _explained(error, self, f"{CARD_FILE} and {WEIGHTS_FILE}") from None
        if unreachable:
            logging.getLogger("npm").warning(
                "The Hugging Face Hub cannot be reached, so %s is the cached commit %s.",
                self,
                folder.name[:8],
            )
        self._commits[str(self)] = folder.name
        return folder


def pinned(model: Model) -> Model | HubName:
    """A model's name as a `HubName`, if it is on the Hub. Any other model is returned as it is."""
    is_on_hub = isinstance(model, str) and model.lower().startswith("hf:")
    return HubName(str(model)) if is_on_hub and not isinstance(model, HubName) else model


def repository_of(model: object) -> str:
    """The owner/name of a model on the Hub, and "" for any other."""
    parts = _NAME.fullmatch(model) if isinstance(model, str) else None
    return parts["repository"] if parts else ""


def _is_cached_commit(repository: str, revision: str, *files: str) -> bool:
    """A commit never changes, so there is nothing to ask the Hub about one that is here."""
    from huggingface_hub import try_to_load_from_cache

    found = [try_to_load_from_cache(repository, file, revision=revision) for file in files]
    return all(isinstance(path, str) and Path(path).parent.name == revision for path in found)


def _hub_answers(repository: str, revision: str, card_file: str) -> bool:
    """Whether the Hub can be reached. If it can, and refuses, that is raised.

    `hf_hub_download` alone would try for half a minute, and would hide a refusal behind a cached copy.
    """
    from huggingface_hub import get_hf_file_metadata, get_token, hf_hub_url
    from huggingface_hub.errors import HfHubHTTPError

    if not re.fullmatch(r"[!-~]*", get_token() or ""):
        raise MissingKeyError(f"Your Hugging Face token has a space or another stray character. {_LOG_IN}")
    url = hf_hub_url(repository, card_file, revision=revision)
    try:
        size = get_hf_file_metadata(url, timeout=TIMEOUT).size or 0
    except HfHubHTTPError as error:
        if error.response.status_code in (401, 403, 404):
            raise
        return False
    except Exception:  # each release of huggingface_hub raises the errors of another HTTP library
        return False
    if size > MAX_CARD_BYTES:
        raise LimitError(f"The {card_file} of {repository} is larger than {MAX_CARD_BYTES // 10**6} MB.")
    return True


def _refuse_custom_networks(folder: Path, name: str) -> None:
    """Building one would import a plug-in of a stranger's choice, and run it with their options."""
    from npm.nowcasters.model_folder import read_card

    architecture = read_card(folder).architecture
    if "custom" in (architecture.stage1.kind, architecture.stage2.kind):
        raise ModelError(
            f"{name} names a custom network, and no code is run for a model from the Hub. If you trust it, get "
            f"it with `hf download {repository_of(name)} --local-dir FOLDER`, and name that folder."
        )


def _explained(error: Exception, name: str, files: str) -> NowcastError:
    from huggingface_hub import errors

    if isinstance(error, errors.GatedRepoError):
        return MissingKeyError(f"{name} is gated. Ask for access on its page of the Hub. {_LOG_IN}")
    if isinstance(error, errors.RepositoryNotFoundError):  # the Hub does not tell the two apart
        return ModelError(f"There is no model {name}, or it is private. For a private one: {_LOG_IN}")
    if isinstance(error, errors.RevisionNotFoundError):
        return ModelError(f"There is no model {name}: its repository has no such branch, tag or commit.")
    if isinstance(error, errors.LocalEntryNotFoundError):
        return DownloadError(
            f"Cannot get {name}: the Hugging Face Hub cannot be reached, and no whole copy is cached. "
            "Check the network, HF_HUB_OFFLINE and HF_ENDPOINT."
        )
    if isinstance(error, errors.EntryNotFoundError):
        return ModelError(f"{name} is not a model of this program, which needs the files {files}.")
    if isinstance(error, errors.HFValidationError):
        return ModelError(f"{name} is not a name that the Hugging Face Hub allows.")
    if isinstance(error, errors.HfHubHTTPError) and error.response.status_code in (401, 403):
        return MissingKeyError(f"The Hugging Face Hub refused your token for {name}. {_LOG_IN}")
    cause = getattr(error, "strerror", None) or type(error).__name__
    return DownloadError(f"Cannot get {name} from the Hugging Face Hub: {cause}.")
