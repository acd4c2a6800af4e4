"""Holds every declaration, and the chip table, against the vendor's data."""

import json

import pytest

import onnx2cann
from onnx2cann.lowering.ops.catalogue import all_apis
from onnx2cann.lowering.target.chips import CHIPS, Family, find_chip
from tests.support import SHARED, needs_shared


@needs_shared
def test_each_function_has_the_vendors_parameters_header_and_support():
    signatures = json.loads((SHARED / "cann/signatures.json").read_text())
    for name, api in (item for item in all_apis().items() if not item[1].on_host):
        vendor = signatures[name]
        parameters = [(c_type.removeprefix("const ").replace("int32_t", "int"), n) for c_type, n in vendor["params"]]
        assert [(p.c_type.replace("int32_t", "int"), p.name) for p in api.parameters] == parameters, name
        assert (api.header, True) == (vendor.get("header_8_1", vendor["header"]), vendor["in_8_1"]), name
        listed = {family for family, supported in (vendor["products"] or {}).items() if supported}
        assert {family.label for family in Family if family not in api.unlisted} == listed, name


@needs_shared
def test_each_chip_has_the_vendors_sizes():
    socs = json.loads((SHARED / "cann/socs.json").read_text())
    fields = "family", "ai_cores", "cube_clock_mhz", "l2_bytes", "ddr_rate"
    ours = {n: (c.family.label, c.cube_cores, c.clock_mhz, c.l2_mib << 20, c.memory_rate) for n, c in CHIPS.items()}
    assert ours == {name: tuple(soc[field] for field in fields) for name, soc in socs.items() if name[0] != "_"}


@needs_shared
def test_each_family_has_the_vendors_buffer_and_rates():
    socs = json.loads((SHARED / "cann/socs.json").read_text())
    for name, chip in CHIPS.items():
        rate = round(chip.l2_bandwidth / chip.cube_cores / chip.clock_mhz / 1e6)
        assert [chip.architecture, chip.unified_buffer_bytes, rate] == [
            socs[name][k] for k in ("npu_arch", "ub_bytes", "l2_rate")
        ]


def test_chips_match_by_whole_name_in_any_case():
    assert [find_chip(name).family.label for name in ("ascend910b", "910B4", "Ascend310P3")] == ["910", "A2", "310P"]
    with pytest.raises(onnx2cann.Error, match="did you mean 'Ascend310P3'"):
        find_chip("Ascend31P3")
