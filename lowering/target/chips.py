"""The Ascend chips, by their `soc_version` names.

Sizes are from the platform files in runtime/src/platform/platform_config.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Flag, auto
from typing import NamedTuple

from onnx2cann.errors import Error, did_you_mean
from onnx2cann.lowering.target.board import Board


class Family(Flag):
    """Chips that share the vendor's support tables. Members combine: `A2 | A3`."""

    F310B = auto()
    F310P = auto()
    F910 = auto()
    A2 = auto()
    A3 = auto()
    F950 = auto()

    @property
    def label(self) -> str:
        return ", ".join(str(member.name).removeprefix("F") for member in self)


F310B, F310P, F910, A2, A3, F950 = Family
NO_FAMILY = Family(0)
SINCE_A2 = A2 | A3 | F950
BEFORE_950 = ~F950


@dataclass(frozen=True)
class Chip:
    """One `soc_version`: its sizes, and how it computes."""

    name: str
    family: Family
    cube_cores: int
    clock_mhz: int
    l2_mib: int
    memory_rate: int  # bytes a cycle for each core
    board: Board | None = field(default=None, compare=False, repr=False)  # what probes found on the user's own

    @property
    def architecture(self) -> str:
        return _CORES[self.family].architecture

    @property
    def unified_buffer_bytes(self) -> int:
        return _CORES[self.family].unified_buffer_kib * 1024

    @property
    def vector_cores(self) -> int:
        """The number of vector cores, without the 310P's stand-alone ones."""
        return self.cube_cores * (2 if self.family in SINCE_A2 else 1)

    @property
    def l2_bandwidth(self) -> float:
        """The bytes a second that all cores together move through L2."""
        return self.cube_cores * self.clock_mhz * 1e6 * _CORES[self.family].l2_rate

    @property
    def memory_bandwidth(self) -> float:
        """The bytes a second of main memory: the published figure, if there is one."""
        published = _BANDWIDTHS.get(self.name) or _BANDWIDTHS.get(self.family)
        return published or self.cube_cores * self.clock_mhz * 1e6 * self.memory_rate

    @property
    def has_fp32_cube(self) -> bool:
        """Whether the cube unit takes float32 (ops-nn/matmul/common, cube_util.cpp)."""
        return self.family not in F310P | F910

    @property
    def has_bf16(self) -> bool:
        return self.family in SINCE_A2

    @property
    def hf32_mantissa_bits(self) -> int:
        """The bits that HF32 keeps (ops-nn/conv/conv2d_v2, golden.py). A3 and 310B are assumed to follow A2."""
        return 10 if self.family is F950 else 11

    @property
    def saturates(self) -> bool:
        """Whether float16 overflow gives 65504, and NaN gives 0 (runtime/docs, aclrtSetDeviceSatMode)."""
        return self.family not in SINCE_A2

    @property
    def captures_streams(self) -> bool:
        """Whether launches can be captured and replayed (runtime/docs, aclmdlRICaptureBegin)."""
        return self.family not in F310B | F910

    @property
    def allocation_padding(self) -> int:
        return 0 if self.family is F950 else 32

    def writes_directly(self, ends_its_storage: bool) -> bool:
        """Whether a kernel can write a contiguous output view without a copy (ops-math/conversion/contiguous)."""
        return ends_its_storage or self.family not in F310P | F910


class _Core(NamedTuple):
    """What the cores of one family have in common."""

    architecture: str
    unified_buffer_kib: int
    l2_rate: int  # bytes a cycle


class _Variant(NamedTuple):
    """Chips of equal sizes, whose names differ only in their ends."""

    suffixes: list[str]
    cube_cores: int
    clock_mhz: int
    l2_mib: int
    memory_rate: int


_CORES = {
    F310B: _Core("DAV_3002", unified_buffer_kib=248, l2_rate=256),
    F310P: _Core("DAV_2002", unified_buffer_kib=256, l2_rate=114),
    F910: _Core("DAV_1001", unified_buffer_kib=256, l2_rate=110),
    A2: _Core("DAV_2201", unified_buffer_kib=192, l2_rate=110),
    A3: _Core("DAV_2201", unified_buffer_kib=192, l2_rate=110),
    F950: _Core("DAV_3510", unified_buffer_kib=248, l2_rate=100),
}
# docs/estimate.md has the sources.
_BANDWIDTHS = {"Ascend310B4": 25.6e9, F310B: 51.2e9, F310P: 184.8e9, "Ascend910B4": 0.8 * 2**40, A2: 1.6 * 2**40}

# The variants of each family and start of a name. The first chip of a family stands for it.
_VARIANTS = {
    (F310B, "Ascend310B"): [
        _Variant(["4"], cube_cores=1, clock_mhz=500, l2_mib=4, memory_rate=8),
        _Variant(["1", "2", "3"], cube_cores=1, clock_mhz=1224, l2_mib=4, memory_rate=17),
    ],
    (F310P, "Ascend310P"): [
        _Variant(["3"], cube_cores=8, clock_mhz=1060, l2_mib=16, memory_rate=17),
        _Variant(["1"], cube_cores=10, clock_mhz=1060, l2_mib=16, memory_rate=17),
        _Variant(["5"], cube_cores=8, clock_mhz=800, l2_mib=16, memory_rate=17),
        _Variant(["7"], cube_cores=8, clock_mhz=550, l2_mib=16, memory_rate=17),
    ],
    (F910, "Ascend910"): [
        _Variant(["A"], cube_cores=32, clock_mhz=1000, l2_mib=32, memory_rate=32),
        _Variant(["B"], cube_cores=30, clock_mhz=900, l2_mib=32, memory_rate=32),
        _Variant(["PremiumA"], cube_cores=32, clock_mhz=1220, l2_mib=32, memory_rate=32),
        _Variant(["ProA"], cube_cores=32, clock_mhz=1100, l2_mib=32, memory_rate=32),
        _Variant(["ProB"], cube_cores=30, clock_mhz=1150, l2_mib=32, memory_rate=32),
    ],
    (A2, "Ascend910B"): [
        _Variant(["4"], cube_cores=20, clock_mhz=1500, l2_mib=96, memory_rate=32),
        _Variant(["1"], cube_cores=24, clock_mhz=1850, l2_mib=192, memory_rate=32),
        _Variant(["2", "2C"], cube_cores=24, clock_mhz=1800, l2_mib=192, memory_rate=32),
        _Variant(["3"], cube_cores=20, clock_mhz=1800, l2_mib=192, memory_rate=32),
        _Variant(["4-1"], cube_cores=20, clock_mhz=1500, l2_mib=168, memory_rate=32),
    ],
    (A3, "Ascend910_93"): [
        _Variant(["91", "92"], cube_cores=24, clock_mhz=1850, l2_mib=192, memory_rate=32),
        _Variant(["62", "63"], cube_cores=20, clock_mhz=1500, l2_mib=168, memory_rate=32),
        _Variant(["72"], cube_cores=20, clock_mhz=1800, l2_mib=192, memory_rate=32),
        _Variant(["81", "82"], cube_cores=24, clock_mhz=1800, l2_mib=192, memory_rate=32),
    ],
    (F950, "Ascend950PR_95"): [
        _Variant(["99"], cube_cores=36, clock_mhz=1800, l2_mib=128, memory_rate=31),
        _Variant(["0z"], cube_cores=4, clock_mhz=1650, l2_mib=16, memory_rate=4),
        _Variant(["79"], cube_cores=28, clock_mhz=1650, l2_mib=128, memory_rate=31),
        _Variant(["7b", "7bx", "7c"], cube_cores=28, clock_mhz=1650, l2_mib=112, memory_rate=27),
        _Variant(["7d"], cube_cores=28, clock_mhz=1650, l2_mib=96, memory_rate=23),
        _Variant(["89"], cube_cores=32, clock_mhz=1650, l2_mib=128, memory_rate=31),
        _Variant(["8b"], cube_cores=32, clock_mhz=1650, l2_mib=112, memory_rate=27),
    ],
    (F950, "Ascend950DT_95"): [
        _Variant(["0x"], cube_cores=8, clock_mhz=1650, l2_mib=32, memory_rate=19),
        _Variant(["0y"], cube_cores=8, clock_mhz=1650, l2_mib=32, memory_rate=14),
        _Variant(["71", "72"], cube_cores=28, clock_mhz=1650, l2_mib=128, memory_rate=80),
        _Variant(["73", "74"], cube_cores=28, clock_mhz=1650, l2_mib=112, memory_rate=70),
        _Variant(["75", "76"], cube_cores=28, clock_mhz=1650, l2_mib=128, memory_rate=61),
        _Variant(["77", "78"], cube_cores=28, clock_mhz=1650, l2_mib=112, memory_rate=54),
        _Variant(["81", "81x", "82", "82x"], cube_cores=32, clock_mhz=1650, l2_mib=128, memory_rate=80),
        _Variant(["83", "84"], cube_cores=32, clock_mhz=1650, l2_mib=112, memory_rate=70),
        _Variant(["85", "86"], cube_cores=32, clock_mhz=1650, l2_mib=128, memory_rate=61),
        _Variant(["87", "88"], cube_cores=32, clock_mhz=1650, l2_mib=112, memory_rate=54),
        _Variant(["91", "92", "A1", "A2"], cube_cores=36, clock_mhz=1800, l2_mib=128, memory_rate=80),
        _Variant(["95", "96"], cube_cores=36, clock_mhz=1800, l2_mib=128, memory_rate=61),
    ],
}


def _all_chips() -> Iterator[Chip]:
    for (family, prefix), variants in _VARIANTS.items():
        for variant in variants:
            for suffix in variant.suffixes:
                name = prefix + suffix
                yield Chip(name, family, variant.cube_cores, variant.clock_mhz, variant.l2_mib, variant.memory_rate)


def _first_of(family: Family) -> Chip:
    return next(chip for chip in CHIPS.values() if chip.family is family)


CHIPS = {chip.name: chip for chip in _all_chips()}
ONE_OF_EACH_FAMILY = tuple(_first_of(family) for family in Family)
DEFAULT_CHIP = CHIPS["Ascend910B4"]


def find_chip(name: str) -> Chip:
    """Returns the chip of that whole name: Ascend910B is a first-generation chip, and Ascend910B4 an A2."""
    wanted = str(name).strip().lower().removeprefix("ascend")
    for chip in CHIPS.values():
        if chip.name.lower() == f"ascend{wanted}":
            return chip
    if wanted == "310":
        cause = "Ascend310 is the first-generation chip of the Atlas 200, 300 and 500, which is not supported"
        reason = "the vendor's tables list no aclnn function for it, and it is other hardware than the 310B and 310P"
        raise Error(cause, "check the name with `npu-smi info`; for a real Ascend310, use ATC directly", [reason])
    if wanted == "all":
        raise Error("only `check` takes all chips", "name one, such as Ascend310P3")
    raise Error(f"'{name}' is not a known chip", did_you_mean(f"Ascend{wanted}", CHIPS))
