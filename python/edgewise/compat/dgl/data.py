"""dgl.data: the base of a data set, and the files that one keeps. Nothing is downloaded."""

from __future__ import annotations

import hashlib
import itertools
import os
import pickle
from pathlib import Path
from typing import Any

import numpy as np
from torch.utils.data import Subset

from edgewise.compat.dgl._base import DGLError
from edgewise.compat.dgl._files import load_graphs, load_labels, save_graphs

__all__ = [
    "DGLDataset",
    "Subset",
    "get_download_dir",
    "load_graphs",
    "load_info",
    "load_labels",
    "makedirs",
    "save_graphs",
    "save_info",
    "split_dataset",
]


def get_download_dir() -> str:
    return os.environ.get("DGL_DOWNLOAD_DIR", str(Path.home() / ".dgl"))


def makedirs(path: Any) -> None:
    Path(path).expanduser().mkdir(parents=True, exist_ok=True)


def save_info(path: Any, info: Any) -> None:
    Path(path).write_bytes(pickle.dumps(info))


def load_info(path: Any) -> Any:
    return pickle.loads(Path(path).read_bytes())


def split_dataset(
    dataset: Any, frac_list: Any = None, shuffle: bool = False, random_state: Any = None
) -> list[Any]:
    shares, count = np.asarray([0.8, 0.1, 0.1] if frac_list is None else frac_list), len(dataset)
    if not np.isclose(shares.sum(), 1):
        raise DGLError(f"frac_list adds up to {shares.sum()}, not to 1")
    bounds = [0, *(shares[:-1] * count).astype(int).cumsum(), count]
    order = np.random.RandomState(random_state).permutation(count) if shuffle else np.arange(count)
    return [Subset(dataset, order[a:b].tolist()) for a, b in itertools.pairwise(bounds)]


class DGLDataset:
    """It loads its cache if it has one, and else downloads, processes and saves."""

    def __init__(
        self,
        name: str,
        url: str | None = None,
        raw_dir: str | None = None,
        save_dir: str | None = None,
        hash_key: Any = (),
        force_reload: bool = False,
        verbose: bool = False,
        transform: Any = None,
    ) -> None:
        self._name, self._url, self._verbose, self._transform = name, url, verbose, transform
        self._raw_dir = get_download_dir() if raw_dir is None else raw_dir
        self._save_dir = self._raw_dir if save_dir is None else save_dir
        self._hash, self._force_reload = _digest(str(hash_key)), force_reload
        if not force_reload and self.has_cache():
            try:
                self.load()
                return
            except Exception as fault:
                if verbose:
                    print(f"The cache is made again, since it did not load: {fault}")
        if not Path(self.raw_path).exists():
            makedirs(self.raw_dir)
            self.download()
        self.process()
        self.save()

    name = property(lambda self: self._name)
    url = property(lambda self: self._url)
    raw_dir = property(lambda self: self._raw_dir)
    save_dir = property(lambda self: self._save_dir)
    verbose = property(lambda self: self._verbose)
    hash = property(lambda self: self._hash)
    raw_path = property(lambda self: self._folder_in(self.raw_dir))
    save_path = property(lambda self: self._folder_in(self.save_dir))

    def _folder_in(self, parent: str) -> str:
        return str(
            Path(parent, self.name + ("" if self._url is None else f"_{_digest(self._url)}"))
        )

    def has_cache(self) -> bool:
        return False

    def download(self) -> None:
        """For a subclass, as are the next two."""

    def save(self) -> None:
        pass

    def load(self) -> None:
        pass

    def process(self) -> None:
        raise NotImplementedError(f"{type(self).__name__} must define process")


def _digest(text: str) -> str:
    """As DGL's, so that the folders that it made are found."""
    return hashlib.sha1(text.encode(), usedforsecurity=False).hexdigest()[:8]
