"""What a comparison is asked to do. It can cross to another process."""

from dataclasses import dataclass, field
from numbers import Real
from pathlib import Path

from onnx2cann.compiler.options import Options
from onnx2cann.compiler.tasks.recognise import require_known_task
from onnx2cann.compiler.tasks.task import Thresholds
from onnx2cann.compiler.tasks.user_decoder import UserFunction
from onnx2cann.errors import Error, refuse
from onnx2cann.passes.read.load import ModelSource


@dataclass(frozen=True)
class Settings:
    """As `onnx2cann.compare` describes them."""

    options: Options
    task: str = "auto"
    decoder: UserFunction | None = None
    thresholds: Thresholds = field(default_factory=Thresholds)
    tolerance: float | None = None
    against: Path | None = None
    reference: ModelSource | None = None
    labels: Path | None = None
    max_drop: float | None = None
    keeps_boxes: bool = False  # for COCO results
    oracle_cache: Path | None = None  # a folder in which the oracle's outputs are kept for the next comparison
    # The files that the program and the keep list were read from, for the command of the next step.
    program_file: Path | None = None
    keep_file: Path | None = None

    def __post_init__(self) -> None:
        require_known_task(self.task)
        if self.decoder and self.task != "auto":
            raise Error("--decoder says what the task is, so --task cannot", "leave out --task")
        if self.tolerance is not None and not (isinstance(self.tolerance, Real) and self.tolerance >= 0):
            raise Error(f"the tolerance {self.tolerance} is not 0 or more", "give a share, such as 0.01")
        _require_share("--conf", self.thresholds.conf)
        _require_share("--iou", self.thresholds.iou)
        if self.thresholds.min_dice is not None:
            _require_share("--min-dice", self.thresholds.min_dice)
        if self.max_drop is not None:
            _require_share("--max-drop", self.max_drop)
            if self.thresholds.min_dice is not None:
                raise Error("with --max-drop the labels decide, so --min-dice would not count", "give one of them")
        if self.labels is None and (self.max_drop is not None or self.keeps_boxes):
            raise Error("--max-drop and --save-boxes need labels", "give them with --labels")


def _require_share(name: str, value: object) -> None:
    if not isinstance(value, Real) or not 0 <= float(value) <= 1:
        refuse(name, value, "a number from 0 to 1")
