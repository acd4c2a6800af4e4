"""The host implementation refuses what the vendor's would."""

import pytest

from onnx2cann.compiler.run.host.device import Device, Failure
from onnx2cann.lowering.ops.catalogue import all_apis
from onnx2cann.lowering.target.chips import DEFAULT_CHIP, find_chip

FLOAT, INT32, INT16, INT64, ND = 0, 3, 6, 9, 2


@pytest.fixture
def device():
    device = Device(DEFAULT_CHIP)
    device.aclInit()
    device.aclrtSetDevice(0)
    device.aclrtCreateContext(0)
    return device


def tensor(device, dtype=FLOAT, offset=0, shift=0, storage=8):
    return device.aclCreateTensor([8], dtype, [1], offset, ND, [storage], device.aclrtMalloc(64) + shift)


def status_of(action, *arguments, **named):
    with pytest.raises(Failure) as caught:
        action(*arguments, **named)
    return caught.value.status, str(caught.value)


def test_parameter_checks_give_the_vendors_status(device):
    relu = all_apis()["aclnnRelu"]
    assert status_of(device.prepare, relu, [0, tensor(device)])[0] == 161001
    assert status_of(device.prepare, relu, [tensor(device, INT16), tensor(device, INT16)])[0] == 161002


def test_alignment_and_bounds(device):
    assert "aligned" in status_of(tensor, device, shift=4)[1]
    assert "outside its storage" in status_of(tensor, device, offset=1)[1]
    assert "inside one allocation" in status_of(tensor, device, storage=17)[1]
    assert "cannot allocate" in status_of(device.aclrtMalloc, 0)[1]


def test_an_executor_is_spent_by_a_launch_and_runs_only_at_a_synchronisation(device):
    relu, stream, address = all_apis()["aclnnInplaceRelu"], device.aclrtCreateStream(), device.aclrtMalloc(32)
    data = device.memory(address, 32).view("f4")
    data[:] = -1
    executor, _ = device.prepare(relu, [device.aclCreateTensor([8], FLOAT, [1], 0, ND, [8], address)])
    device.launch(relu, 0, 0, executor, stream)
    assert data.max() == -1
    device.aclrtSynchronizeStream(stream)
    assert data.min() == 0
    assert "spent" in status_of(device.launch, relu, 0, 0, executor, stream)[1]
    assert device.leaks() == dict.fromkeys(
        ["aclrtContext", "aclrtStream", "aclTensor*", "memory", "device", "runtime"], 1
    )
    device.aclFinalize()
    assert "no current context" in status_of(device.aclrtFree, address)[1]


def test_an_executor_on_the_ai_cpu_cannot_be_repeated():
    device = Device(find_chip("Ascend310B4"))
    device.aclInit()
    device.aclrtSetDevice(0)

    def cast_to(dtype):
        return device.prepare(all_apis()["aclnnCast"], [tensor(device), dtype, tensor(device, dtype)])[0]

    device.aclSetAclOpExecutorRepeatable(cast_to(INT32))
    assert "AI CPU" in status_of(device.aclSetAclOpExecutorRepeatable, cast_to(INT64))[1]


@pytest.fixture
def capturing(device):
    """A stream in mid-capture, which has recorded a Relu of the eight numbers at an address."""
    relu, stream, address = all_apis()["aclnnInplaceRelu"], device.aclrtCreateStream(), device.aclrtMalloc(32)
    executor, _ = device.prepare(relu, [device.aclCreateTensor([8], FLOAT, [1], 0, ND, [8], address)])
    device.aclmdlRICaptureBegin(stream, 1)
    device.launch(relu, 0, 0, executor, stream)
    return stream, address


def test_a_capture_runs_only_when_it_is_replayed_and_holds_its_memory(device, capturing):
    stream, address = capturing
    instance, data = device.aclmdlRICaptureEnd(stream), device.memory(address, 32).view("f4")
    data[:] = -1
    device.aclrtSynchronizeStream(stream)
    assert data.max() == -1
    device.aclmdlRIExecuteAsync(instance, stream)
    device.aclrtSynchronizeStream(stream)
    assert data.min() == 0
    assert "still uses" in status_of(device.aclrtFree, address)[1]
    device.aclmdlRIDestroy(instance)
    device.aclrtFree(address)


@pytest.mark.parametrize("forbidden", ["wait", "copy"])
def test_a_wait_or_a_copy_spoils_a_capture(device, capturing, forbidden):
    stream, _ = capturing
    if forbidden == "wait":
        assert status_of(device.aclrtSynchronizeStream, stream)[0] == 107027
    else:
        assert status_of(device.require_copies_allowed)[0] == 107030
    assert status_of(device.aclmdlRICaptureEnd, stream)[0] == 507903
    device.aclrtSynchronizeStream(stream)


def test_what_cannot_be_captured(device, capturing):
    stream, _ = capturing
    assert status_of(device.aclmdlRICaptureBegin, stream, 1)[0] == 107027
    assert "null" in status_of(device.aclmdlRICaptureBegin, 0, 1)[1]  # the default stream
    assert status_of(Device(find_chip("Ascend310B4")).aclmdlRICaptureBegin, stream, 1)[0] == 207000
    device.aclrtCreateContext(0)
    assert status_of(device.aclmdlRICaptureEnd, stream)[0] == 107003
