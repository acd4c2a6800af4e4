"""Lists the samples that files, folders and arrays stand for, without reading any."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt

from onnx2cann.compiler.data.frames import RAW_FRAME_SUFFIXES
from onnx2cann.compiler.data.images import IMAGE_SUFFIXES
from onnx2cann.compiler.data.volumes import VOLUME_SUFFIXES
from onnx2cann.errors import Error

Source = str | os.PathLike[str] | npt.ArrayLike  # a file, or the data itself
Sources = Mapping[str, Source]  # one sample, by input name
Inputs = Source | Sources | Iterable[Source | Sources]

SUFFIXES = (".npy", ".npz", ".bin", *RAW_FRAME_SUFFIXES, *IMAGE_SUFFIXES, *VOLUME_SUFFIXES)
_ARRAYS = "the given arrays"


@dataclass(frozen=True)
class Entry:
    """One sample of a set. No other has its name or its stem."""

    name: str  # for a file, its path within the folder that was given
    stem: str
    sources: Sources

    @property
    def path(self) -> Path | None:
        files = (source for source in self.sources.values() if isinstance(source, str | os.PathLike))
        return next(map(Path, files), None)

    @property
    def nbytes(self) -> int:
        return sum(getattr(source, "nbytes", 0) for source in self.sources.values())


@dataclass
class SampleSet:
    entries: Iterable[Entry]  # a list, unless the user's iterable is to be read as the comparison goes
    left_out: Counter[str] = field(default_factory=Counter)  # the other files in the folders, by kind

    @property
    def count(self) -> int | None:
        return len(self.entries) if isinstance(self.entries, list) else None

    @property
    def notes(self) -> list[str]:
        if not self.left_out:
            return []
        kinds = ", ".join(f"{kind} ({count})" for kind, count in self.left_out.most_common(8))
        return [f"files that are no samples were left out, {self.left_out.total()} in all: {kinds}"]


def stem_of(name: str) -> str:
    path = Path(name)
    return Path(path.stem).stem if path.suffix.lower() == ".gz" else path.stem


def list_samples(inputs: Inputs, input_names: Sequence[str], excluded: Path | None = None) -> SampleSet:
    """A source without a name is the first input's. Folders for several inputs pair up in the order of their files.

    `excluded` is a folder that is not searched, such as one of masks.
    """
    left_out = Counter[str]()
    is_one = isinstance(inputs, str | os.PathLike | Mapping) or hasattr(inputs, "__array__")
    items = inputs if isinstance(inputs, Iterable) and not is_one else [inputs]
    entries = (entry for item in items for entry in _entries(item, input_names, excluded, left_out))
    if not isinstance(items, list | tuple):
        return SampleSet(_numbered(map(_with_own_arrays, entries)), left_out)
    listed = list(entries)
    uses = Counter(entry.stem.lower() for entry in listed)
    return SampleSet(list(_numbered(e if uses[e.stem.lower()] == 1 else _spelt_out(e) for e in listed)), left_out)


def files_under(folder: Path, excluded: Path | None = None) -> Iterator[Path]:
    """Yields every file, in order. A folder that links lead to twice is searched once."""

    def refuse(problem: OSError) -> None:
        raise Error(f"cannot read {problem.filename}: {problem.strerror}", "check its permissions")

    seen = {os.path.realpath(excluded)} - {os.path.realpath(folder)} if excluded else set()
    for parent, folders, files in os.walk(folder, onerror=refuse, followlinks=True):
        if (real := os.path.realpath(parent)) in seen:
            folders.clear()
            continue
        seen.add(real)
        folders.sort()
        yield from (Path(parent, name) for name in sorted(files))


def is_hidden(relative: Path) -> bool:
    return any(part.startswith(".") or part == "__MACOSX" for part in relative.parts)


def _entries(item: Any, names: Sequence[str], excluded: Path | None, left_out: Counter[str]) -> Iterator[Entry]:
    if isinstance(item, list | tuple):
        if len({np.ndim(inner) for inner in item if hasattr(inner, "__array__")}) > 1:
            cause = f"a sample is a {type(item).__name__} of {len(item)} unlike arrays, such as a picture and its label"
            raise Error(cause, f"give only the model's inputs, by name if there are several: {list(names)}")
        for inner in item:
            yield from _entries(inner, names, excluded, left_out)
        return
    if not isinstance(item, Mapping):
        if not (isinstance(item, str | os.PathLike) or hasattr(item, "__array__")) or not names:
            raise Error(f"this model cannot take a {type(item).__name__}", f"give the inputs {list(names)} by name")
        item = {names[0]: item}
    folders = {
        name: (Path(source), _samples_in(Path(source), excluded, left_out))
        for name, source in item.items()
        if isinstance(source, str | os.PathLike) and os.path.isdir(source)
    }
    if not folders:
        path = Entry("", "", item).path
        yield Entry(path.name, stem_of(path.name), item) if path else Entry(_ARRAYS, _ARRAYS, item)
        return
    counts = {len(files) for _, files in folders.values()}
    if len(counts) > 1:
        raise Error(f"the folders hold different numbers of files: {sorted(counts)}", "give each input one a sample")
    folder, first_files = next(iter(folders.values()))
    for index, path in enumerate(first_files):
        sources: dict[str, Source] = {name: files[index] for name, (_, files) in folders.items()}
        sources |= {name: source for name, source in item.items() if name not in folders}
        yield Entry(path.relative_to(folder).as_posix(), stem_of(path.name), sources)


def _samples_in(folder: Path, excluded: Path | None, left_out: Counter[str]) -> list[Path]:
    samples = []
    for path in files_under(folder, excluded):
        if is_hidden(path.relative_to(folder)):
            left_out["hidden"] += 1
        elif path.name.lower().endswith(SUFFIXES):
            samples.append(path)
        else:
            left_out[path.suffix.lower() or "no suffix"] += 1
    if not samples:
        raise Error(f"{folder} holds no picture, volume or array", f"put files ending in {', '.join(SUFFIXES)} there")
    return samples


def _with_own_arrays(entry: Entry) -> Entry:
    """An iterable may fill the same array again for its next sample."""
    copies = {name: np.array(source) for name, source in entry.sources.items() if hasattr(source, "__array__")}
    return replace(entry, sources={**entry.sources, **copies})


def _spelt_out(entry: Entry) -> Entry:
    return replace(entry, stem=entry.name.replace("/", "_").replace(".", "_"))


def _numbered(entries: Iterable[Entry]) -> Iterator[Entry]:
    """Numbers the samples whose names or stems are taken. Case does not count, as on Windows and macOS."""
    names, stems, uses = set[str](), set[str](), Counter[str]()
    for entry in entries:
        name, stem = entry.name, entry.stem
        while name in names or stem.lower() in stems:
            uses[entry.stem] += 1
            name, stem = f"{entry.name} ({uses[entry.stem] + 1})", f"{entry.stem}-{uses[entry.stem] + 1}"
        names.add(name)
        stems.add(stem.lower())
        yield replace(entry, name=name, stem=stem)
