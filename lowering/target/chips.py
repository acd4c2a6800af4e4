"""The Ascend chips, by their `soc_version` names.

Sizes are from the platform files in runtime/src/platform/platform_config.
"""

from dataclasses import dataclass
from enum import Flag, auto

from onnx2cann.errors import Error, did_you_mean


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
    name: str
    family: Family
    cube_cores: int
    clock_mhz: int
    l2_mib: int
    memory_rate: int  # bytes a cycle for each core

    @property
    def architecture(self) -> str:
        return _FAMILY_SIZES[self.family][0]

    @property
    def unified_buffer_bytes(self) -> int:
        return _FAMILY_SIZES[self.family][1] << 10

    @property
    def vector_cores(self) -> int:
        """Without the 310P's stand-alone ones."""
        return self.cube_cores * (2 if self.family in SINCE_A2 else 1)

    @property
    def l2_bandwidth(self) -> float:
        """In bytes a second, as is the next."""
        return self.cube_cores * self.clock_mhz * 1e6 * _FAMILY_SIZES[self.family][2]

    @property
    def memory_bandwidth(self) -> float:
        published = _BANDWIDTHS.get(self.name) or _BANDWIDTHS.get(self.family)
        return published or self.cube_cores * self.clock_mhz * 1e6 * self.memory_rate

    @property
    def has_fp32_cube(self) -> bool:
        """ops-nn/matmul/common, cube_util.cpp."""
        return self.family not in F310P | F910

    @property
    def has_bf16(self) -> bool:
        return self.family in SINCE_A2

    @property
    def hf32_mantissa_bits(self) -> int:
        """ops-nn/conv/conv2d_v2, golden.py, for A2 and 950; A3 and 310B are assumed to follow A2."""
        return 10 if self.family is F950 else 11

    @property
    def saturates(self) -> bool:
        """Whether float16 overflow gives 65504, and NaN gives 0 (runtime/docs, aclrtSetDeviceSatMode)."""
        return self.family not in SINCE_A2

    @property
    def allocation_padding(self) -> int:
        return 0 if self.family is F950 else 32

    def writes_directly(self, ends_its_storage: bool) -> bool:
        """Whether a kernel can write a contiguous output view without a copy (ops-math/conversion/contiguous)."""
        return ends_its_storage or self.family not in F310P | F910


# Architecture, unified buffer in KiB, and L2 bytes a cycle for each core.
_FAMILY_SIZES = {
    F310B: ("DAV_3002", 248, 256),
    F310P: ("DAV_2002", 256, 114),
    F910: ("DAV_1001", 256, 110),
    A2: ("DAV_2201", 192, 110),
    A3: ("DAV_2201", 192, 110),
    F950: ("DAV_3510", 248, 100),
}
# docs/estimate.md has the sources.
_BANDWIDTHS = {"Ascend310B4": 25.6e9, F310B: 51.2e9, F310P: 184.8e9, "Ascend910B4": 0.8 * 2**40, A2: 1.6 * 2**40}

# Name suffixes, then cube cores, MHz, L2 in MiB and memory rate. The first chip of a family stands for it.
_VARIANTS = {
    (F310B, "Ascend310B"): [("4", 1, 500, 4, 8), ("1 2 3", 1, 1224, 4, 17)],
    (F310P, "Ascend310P"): [
        ("3", 8, 1060, 16, 17), ("1", 10, 1060, 16, 17), ("5", 8, 800, 16, 17), ("7", 8, 550, 16, 17),
    ],
    (F910, "Ascend910"): [
        ("A", 32, 1000, 32, 32), ("B", 30, 900, 32, 32), ("PremiumA", 32, 1220, 32, 32),
        ("ProA", 32, 1100, 32, 32), ("ProB", 30, 1150, 32, 32),
    ],
    (A2, "Ascend910B"): [
        ("4", 20, 1500, 96, 32), ("1", 24, 1850, 192, 32), ("2 2C", 24, 1800, 192, 32),
        ("3", 20, 1800, 192, 32), ("4-1", 20, 1500, 168, 32),
    ],
    (A3, "Ascend910_93"): [
        ("91 92", 24, 1850, 192, 32), ("62 63", 20, 1500, 168, 32), ("72", 20, 1800, 192, 32),
        ("81 82", 24, 1800, 192, 32),
    ],
    (F950, "Ascend950PR_95"): [
        ("99", 36, 1800, 128, 31), ("0z", 4, 1650, 16, 4), ("79", 28, 1650, 128, 31),
        ("7b 7bx 7c", 28, 1650, 112, 27), ("7d", 28, 1650, 96, 23), ("89", 32, 1650, 128, 31),
        ("8b", 32, 1650, 112, 27),
    ],
    (F950, "Ascend950DT_95"): [
        ("0x", 8, 1650, 32, 19), ("0y", 8, 1650, 32, 14), ("71 72", 28, 1650, 128, 80),
        ("73 74", 28, 1650, 112, 70), ("75 76", 28, 1650, 128, 61), ("77 78", 28, 1650, 112, 54),
        ("81 81x 82 82x", 32, 1650, 128, 80), ("83 84", 32, 1650, 112, 70), ("85 86", 32, 1650, 128, 61),
        ("87 88", 32, 1650, 112, 54), ("91 92 A1 A2", 36, 1800, 128, 80), ("95 96", 36, 1800, 128, 61),
    ],
}  # fmt: skip

CHIPS = {
    prefix + suffix: Chip(prefix + suffix, family, *sizes)
    for (family, prefix), variants in _VARIANTS.items()
    for suffixes, *sizes in variants
    for suffix in suffixes.split()
}
ONE_OF_EACH_FAMILY = tuple(next(chip for chip in CHIPS.values() if chip.family is f) for f in Family)
DEFAULT_CHIP = CHIPS["Ascend910B4"]


def find_chip(name: str) -> Chip:
    """Matches whole names only: Ascend910B is a first-generation chip, and Ascend910B4 an A2."""
    wanted = str(name).strip().lower().removeprefix("ascend")
    for chip in CHIPS.values():
        if chip.name.lower() == f"ascend{wanted}":
            return chip
    if wanted == "all":
        raise Error("only `check` takes all chips", "name one, such as Ascend310P3")
    raise Error(f"'{name}' is not a known chip", did_you_mean(f"Ascend{wanted}", CHIPS))
