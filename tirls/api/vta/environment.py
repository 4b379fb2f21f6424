"""`vta.get_env()`: the hardware's shape, and the names that a schedule marks its stages with."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from functools import cached_property
from typing import Self

from tirls.api.targets import TargetValue
from tirls.api.vta.intrinsic import Gemm
from tirls.diagnostics import Code
from tirls.edsl import convert
from tirls.edsl.entry import VtaConfig
from tirls.edsl.host import host
from tirls.edsl.objects import ApiObject, bad_argument, fault, not_supported, public
from tirls.edsl.unknown import find_unknown
from tirls.schedule.te.steps import misspelt, slip_for
from tirls.vta.hardware import SCOPES, ConfigError, Hardware, Memory, UnsupportedConfigError

_TRIPLES = {
    "pynq": "armv7-none-linux-gnueabihf",
    "de10nano": "armv7-none-linux-gnueabihf",
    "ultra96": "aarch64-linux-gnu",
}


def _constants(hardware: Hardware) -> dict[str, object]:
    found: dict[str, object] = {
        **hardware.config,
        "LOG_BLOCK_IN": hardware.log_block,
        "LOG_BLOCK_OUT": hardware.log_block,
        "LOG_OUT_WIDTH": 3,
        "LOG_OUT_BUFF_SIZE": hardware.log_acc_buff_size - 2,
        "BATCH": hardware.batch,
        "BLOCK_IN": hardware.block,
        "BLOCK_OUT": hardware.block,
        "UOP_BUFF_SIZE": 1 << hardware.log_uop_buff_size,
        "BITSTREAM": hardware.bitstream,
        "MODEL": f"{hardware.target}_{hardware.bitstream}",
    }
    for memory in (Memory.INP, Memory.WGT, Memory.ACC, Memory.OUT):
        name, size = memory.name, hardware.element_bytes(memory)
        found[f"{name}_WIDTH"], found[f"{name.lower()}_dtype"] = memory.dtype.bits, str(memory.dtype)
        found[f"{name}_ELEM_BITS"], found[f"{name}_ELEM_BYTES"] = size * 8, size
        found[f"{name}_BUFF_SIZE"] = size * hardware.depth(memory)
    return found | {f"{memory.name.lower()}_scope": scope for scope, memory in SCOPES.items()}


class DeviceTarget(TargetValue):
    FIELDS = ("device_name", "model", "keys")

    def __init__(self, kind: str, device_name: str, model: str) -> None:
        super().__init__(f"{kind} -keys={device_name},cpu -device={device_name} -model={model}")
        self.device_name, self.model, self.keys = device_name, model, [device_name, "cpu"]


class Environment(ApiObject):
    """In a `with` block it is what `get_env` gives, and what kernels are built for."""

    NOUN = "a VTA environment"
    FIELDS = (*_constants(Hardware()), "dma_copy", "alu", "mock_mode", "target", "target_host", "target_vta_cpu")

    def __init__(self, hardware: Hardware, *, is_mock: bool = False) -> None:
        self.hardware = hardware
        vars(self).update(_constants(hardware))
        self.mock_mode = is_mock
        self.dma_copy, self.alu = ("skip_dma_copy", "skip_alu") if is_mock else ("dma_copy", "alu")
        self.target = DeviceTarget("ext_dev", "vta", f"{hardware.target}_{hardware.bitstream}")
        self.target_host = "llvm" + (f" -mtriple={_TRIPLES[hardware.target]}" if hardware.target in _TRIPLES else "")
        self.target_vta_cpu = DeviceTarget("llvm", "arm_cpu", hardware.target)
        self._outer: list[VtaConfig] = []

    def other_attribute(self, name: str) -> object:
        if (guess := slip_for(name, self.PUBLIC)) is None:
            raise AttributeError(name)
        raise misspelt(self, name, guess)

    @cached_property
    def _intrinsic(self) -> Gemm:
        return Gemm(self.hardware, is_mock=self.mock_mode)

    @property
    @public
    def gemm(self) -> Gemm:
        """The matrix-vector step, for `tensorize`."""
        return self._intrinsic

    @property
    @public
    def mock(self) -> Environment:
        """An environment whose pragmas and `gemm` issue nothing, for timing the other parts of a kernel."""
        return Environment(self.hardware, is_mock=True)

    @property
    @public
    def cfg_dict(self) -> dict[str, int | str]:
        """The keys of `vta_config.json`."""
        return self.hardware.config

    def fingerprint(self) -> Hashable:
        return self.hardware, self.mock_mode

    def __enter__(self) -> Self:
        self._outer.append(host().vta_config)
        host().vta_config = tuple(self.hardware.config.items())
        return self

    def __exit__(self, *_: object) -> None:
        host().vta_config = self._outer.pop()


class _Environments(dict[Hardware, Environment]):
    pass


def get_env() -> Environment:
    """The hardware that kernels are built for: that of the enclosing `with`, or else the project's."""
    hardware, known = Hardware.of(dict(host().vta_config)), host().state(_Environments)
    if hardware not in known:
        known[hardware] = Environment(hardware)
    return known[hardware]


def environment(cfg: object) -> Environment:
    """The hardware that a dictionary with the keys of `vta_config.json` describes."""
    if not isinstance(convert.known(find_unknown(cfg) or cfg), Mapping):
        raise bad_argument(cfg, "a dictionary with the keys of `vta_config.json` is needed here")
    assert isinstance(cfg, Mapping)
    try:
        return Environment(Hardware.of(cfg))
    except UnsupportedConfigError as problem:
        raise not_supported(str(problem), host().span_of(cfg)) from None
    except ConfigError as problem:
        raise fault(Code.BAD_ARGUMENT, f"this is no VTA configuration: {problem}", host().span_of(cfg)) from None
