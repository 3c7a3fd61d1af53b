"""Writes a design's Verilog, and what goes with it."""

import json
from pathlib import Path
from typing import NamedTuple

from trispike.boards.board import Board
from trispike.boards.catalogue import board_of, target_of
from trispike.flow.handover import c_headers, self_check
from trispike.flow.handover.register_map import markdown, register_map
from trispike.hdl.array.system import ArraySystem
from trispike.hdl.lib.verilog import to_verilog, verilog_of
from trispike.hdl.link.axi.system import AXI_TOP, AxiSystem
from trispike.hdl.link.ethernet.system import ETHERNET_TOP, STACK_TOP, EthernetSystem
from trispike.hdl.system import TOP, System
from trispike.hdl.target import Target
from trispike.model.design.keys import Design
from trispike.model.network.file import Network
from trispike.model.network.state import initial_state
from trispike.model.plan.quantise import quantise
from trispike.support.errors import InputError, suggest
from trispike.support.outputs import Kind, check_output, write_text

INTERFACES = ("bytes", "axi")
CORE_FILE = Path(self_check.__file__).with_name(f"{TOP}.core")
GENERATED = Kind("a generated file")


class Generated(NamedTuple):
    verilog: Path
    top: str
    register_map: Path
    files: list[Path]


def system_verilog(design: Design) -> str:
    return verilog_of(System, TOP, target_of(design))


def generate(
    source: Design | Network, folder: str | Path, interface: str = "bytes", board: str | None = None
) -> Generated:
    """Given a network, the C header holds what it has learnt."""
    if interface.lower() not in INTERFACES:
        raise InputError(f"no interface named {interface}; {suggest(interface, INTERFACES)}")
    on_axi = interface.lower() == "axi"
    design = source.design if isinstance(source, Network) else source
    chosen_board = board_of(design, board)
    target, plan, top = (
        target_of(design, chosen_board),
        quantise(design),
        AXI_TOP if on_axi else TOP,
    )
    if on_axi and design.array:
        raise InputError("the array's controller has no AXI interface; leave out --interface")
    if on_axi and target.address:
        raise InputError(
            'hardware.link = "ethernet" and --interface axi are two ways to the core; leave one out'
        )
    check_output(Path(folder, f"{top}.v"), GENERATED)
    ethernet = _ethernet_texts(chosen_board, target) if target.address else {}

    tables = register_map(target, plan, on_axi)
    texts = ethernet | {
        f"{top}.v": verilog_of(AxiSystem if on_axi else System, top, target),
        "registers.json": json.dumps(tables, indent=1) + "\n",
        "registers.md": markdown(tables),
    }
    if design.array:
        texts[f"{TOP}_array.v"] = verilog_of(ArraySystem, f"{TOP}_array", target, design.array)
    if on_axi:
        state = (
            source.state if isinstance(source, Network) else initial_state(design, target.structure)
        )
        scale = (source.signal_scale or source.scale) if isinstance(source, Network) else None
        texts |= {
            f"{TOP}.h": c_headers.registers_header(target, tables),
            f"{TOP}_network.h": c_headers.network_header(target, plan, state, scale),
            CORE_FILE.name: CORE_FILE.read_text(encoding="utf-8"),
            f"{top}_tb.v": self_check.self_checking_bench(design, target),
        }
    files = [Path(folder, name) for name in texts]
    for path in files:  # all or none, since they belong together
        check_output(path, GENERATED)
    for path in files:
        write_text(path, GENERATED, texts[path.name])
    return Generated(files[0], files[0].stem, Path(folder, "registers.json"), files)


def _ethernet_texts(board: Board, target: Target) -> dict[str, str]:
    """The top module comes first."""
    phy = board.phy
    assert phy
    system = EthernetSystem(target, phy.delays)
    return {
        f"{ETHERNET_TOP}.v": to_verilog(system, ETHERNET_TOP),
        f"{STACK_TOP}.v": system.stack_verilog(),
    }
