"""What labels say of one sample, and what every kind of labelled set offers."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

from onnx2cann.compiler.data.images import IMAGE_SUFFIXES
from onnx2cann.compiler.data.sets import stem_of
from onnx2cann.errors import Error
from onnx2cann.lowering.ir.tensor import Array

Item = TypeVar("Item")
MOST_LABEL_BYTES = 2**30
TURNED_PHOTO = "photos are turned upright by their EXIF orientation; remove that tag if they were labelled without it"
_TELLING_FOLDERS = 3  # the innermost above a sample, which may name its split or its class


@dataclass(frozen=True)
class TrueBoxes:
    corners: Array  # x1, y1, x2, y2
    categories: Array  # indices into the set's categories
    is_crowd: Array
    are_shares: bool  # whether the corners are shares of the photo, and not pixels
    image_id: int | str  # in COCO results
    size: tuple[float, ...] = ()  # the photo's height and width, where the labels state them


@dataclass(frozen=True)
class TrueMask:
    path: Path | None  # None if all is background


@dataclass(frozen=True)
class TrueClass:
    category: int


Truth = TrueBoxes | TrueMask | TrueClass


@dataclass(frozen=True)
class Categories:
    """The classes of a labelled set, where it lists them itself. Otherwise its numbers are the model's."""

    names: tuple[str, ...] = ()
    ids: tuple[int, ...] = ()  # COCO's category numbers


class Labels(ABC):
    path: Path
    results: str  # what they label: boxes, masks or classes
    categories = Categories()
    has_a_file_for_each = False  # whether a sample without one holds no objects

    @abstractmethod
    def truth_of(self, sample: Path) -> Truth | None:
        """Returns None if the labels say nothing of that sample."""

    def truth_without_file(self, sample: Path) -> Truth | None:
        """Returns what holds of a sample that has no label file; None if it is left out."""
        return None

    def is_sample(self, file: Path) -> bool:
        """Ultralytics caches each decoded picture beside it, as a .npy file."""
        return file.suffix != ".npy" or not any(file.with_suffix(suffix).exists() for suffix in IMAGE_SUFFIXES)

    def samples(self) -> list[Path]:
        """Returns the files or folders that the labels themselves name."""
        raise Error(f"{self.path} does not say where its pictures are", "give them with --input")


class ByName(Generic[Item]):
    """Finds what belongs to a sample by its stem, and among equal stems by the folders above it."""

    def __init__(self, items: Iterable[tuple[Path, Item]]) -> None:
        self._by_stem: dict[str, list[tuple[Path, Item]]] = defaultdict(list)
        self._folders: set[tuple[str, ...]] = set()
        self._taken: dict[Path, Path] = {}  # the sample that each label was found for
        for path, item in items:
            self._by_stem[stem_of(path.name)].append((path, item))
            self._folders.update(parent.parts for parent in path.parents)

    def find(self, sample: Path, stems: Sequence[str] = ()) -> Item | None:
        """`stems` are tried in their order, in place of the sample's own."""
        named = next((self._by_stem[s] for s in stems or [stem_of(sample.name)] if s in self._by_stem), [])
        above = sample.absolute().parent.parts[-_TELLING_FOLDERS:]
        candidates = [(path, item) for path, item in named if not self._lies_elsewhere(path, above)]
        if not candidates:
            return None
        likeness = [(_shared_folders(path, sample), path.name == sample.name) for path, _ in candidates]
        best = [candidate for candidate, score in zip(candidates, likeness) if score == max(likeness)]
        if len(best) > 1:
            cause = f"both {best[0][0]} and {best[1][0]} could label {sample}"
            raise Error(cause, "give the labels the same subfolders as the samples, or remove one")
        [(label, item)] = best
        other = self._taken.setdefault(label, sample)
        if other.parent != sample.parent and other.parent.resolve() != sample.parent.resolve():
            cause = f"both {other} and {sample} would get the labels of {label}"
            raise Error(cause, "give --input only the folder that the labels belong to")
        return item

    def _lies_elsewhere(self, label: Path, above: Sequence[str]) -> bool:
        """Whether the label is in a folder such as train, beside one such as val that the sample is in."""
        folders = label.parent.parts
        return any(
            folder not in above and any((*folders[:depth], own) in self._folders for own in above)
            for depth, folder in enumerate(folders)
        )


def _shared_folders(label: Path, sample: Path) -> tuple[int, int]:
    """Counts the innermost folders that have the same names, and prefers a label that lies in no other."""
    pairs = zip(reversed(label.parent.parts), reversed(sample.absolute().parent.parts))
    shared = next((count for count, (a, b) in enumerate(pairs) if a != b), len(label.parent.parts))
    return shared, shared - len(label.parent.parts)


def read_label_text(path: Path) -> str:
    try:
        if not path.is_file() or path.stat().st_size > MOST_LABEL_BYTES:
            raise Error(f"{path} is not a file of at most {MOST_LABEL_BYTES >> 30} GiB", "check the path of the labels")
        return path.read_text(encoding="utf-8-sig")
    except OSError as problem:
        raise Error(f"cannot read {path}: {problem.strerror}", "check the path of the labels") from None
    except UnicodeError:
        raise Error(f"{path} is not UTF-8 text", "save it as UTF-8") from None
