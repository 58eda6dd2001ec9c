"""The data files of a data set on the Hugging Face Hub: `hf:owner/name`, or `hf:owner/name/part` for a part of it."""

import re
from collections.abc import Callable
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath
from typing import Any

from labeling.formats.fields import SPLITS
from rankloop.catalog.services import NAME
from rankloop.errors import Interrupted, Refused
from rankloop.text.decoding import check_size
from rankloop.uploads import File

PREFIX = re.compile(r"hf:(//datasets/)?|https://huggingface\.co/datasets/")
DATA = re.compile(r"\.(jsonl?|ndjson|csv|tsv|parquet|xlsx|txt)(\.gz)?$")
NOT_DATA = re.compile(r"(^|/)(\.|dataset_(info|infos|dict)\.json|state\.json|requirements\.txt|license)", re.IGNORECASE)


def check_name(given: str) -> str:
    name = PREFIX.sub("", given.strip(), count=1).rstrip("/")
    if not re.fullmatch(f"{NAME}(/{NAME})+", name) or ".." in name:
        raise Refused(f"A data set's name looks like owner/name, not {given[:80]!r}.")
    return name


def _split_in(name: str) -> str:
    return next((SPLITS[word] for word in reversed(re.split("[^a-z]+", name.lower())) if word in SPLITS), "")


def _configured(config: dict[str, Any], names: list[str]) -> dict[str, str]:
    """A card lists a configuration's files as a pattern, several, or {split, path} for each split."""
    listed = config.get("data_files") or str(PurePosixPath(config.get("data_dir") or "", "*"))
    found: dict[str, str] = {}
    for entry in listed if isinstance(listed, list) else [listed]:
        split, paths = (entry["split"], entry["path"]) if isinstance(entry, dict) else ("", entry)
        for pattern in paths if isinstance(paths, list) else [paths]:
            found |= {name: _split_in(str(split) or name) for name in names if fnmatchcase(name, pattern)}
    return found


def _choose(names: list[str], configs: list[dict[str, Any]], part: str) -> dict[str, str]:
    """File names with their splits."""
    by_name = {str(config.get("config_name")): config for config in configs}
    if part and part not in by_name:
        return {name: _split_in(name) for name in names if PurePosixPath(name).is_relative_to(part)}
    if not configs:
        return {name: _split_in(name) for name in names}
    default = [c for name, c in by_name.items() if c.get("default") or name == "default" or len(configs) == 1]
    if not part and not default:
        raise Refused(f"The data set has several parts; add one to its name: /{', /'.join(list(by_name)[:20])}.")
    return _configured(by_name[part] if part else default[0], names)


def download(name: str, progress: Callable[[str, int, int], object]) -> list[File]:
    """All from one revision, into the Hub's own cache. A data set that is all `train` leaves the split to us."""
    from huggingface_hub import HfApi  # slow to import

    owner, title, *part = name.split("/")
    api, repository = HfApi(), f"{owner}/{title}"
    try:
        info = api.dataset_info(repository, files_metadata=True, timeout=60)
        sizes = {file.rfilename: file.size or 0 for file in info.siblings or []}
        names = sorted(name for name in sizes if DATA.search(name) and not NOT_DATA.search(name))
        chosen = _choose(names, (info.card_data and info.card_data.get("configs")) or [], "/".join(part))
        if not chosen:
            raise Refused(f"{name} has no JSON, CSV, Parquet or text files.")
        for file in chosen:
            check_size(sizes[file], file)
        files: list[File] = []
        for file, split in chosen.items():
            progress(f"Downloading {file}", len(files), len(chosen))
            path = api.hf_hub_download(repository, file, repo_type="dataset", revision=info.sha)
            files.append(File(file, Path(path), split if set(chosen.values()) != {"train"} else ""))
    except (Refused, Interrupted):
        raise
    except Exception as error:  # its HTTP client's errors share no base with the Hub's own
        raise Refused(f"Could not get the data set {name}: {str(error).strip().splitlines()[0]}") from error
    return files
