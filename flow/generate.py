"""Writes a design's Verilog, and what goes with it."""

import json
from pathlib import Path
from typing import NamedTuple

from trispike.boards.board import Board
from trispike.boards.carrying import carrying
from trispike.boards.catalogue import board_of, target_of
from trispike.datasets.sources import Source
from trispike.datasets.splits import Dataset, unseen_samples
from trispike.flow.handover import c_headers, self_check
from trispike.flow.handover.fusesoc import core_file
from trispike.flow.handover.naming import check_name, named_files
from trispike.flow.handover.register_map import RegisterMap, markdown, register_map
from trispike.hdl.array.system import ArraySystem
from trispike.hdl.lib.ram_modules import CONTENTS_SUFFIX
from trispike.hdl.lib.verilog import files_of, to_files, verilog_of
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
BENCH_SAMPLES, MOST_BENCH_SAMPLES = 3, 1000
GENERATED = Kind("a generated file")


class Generated(NamedTuple):
    verilog: Path
    top: str
    register_map: Path
    files: list[Path]
    carried: bool
    """The core starts with the network in it."""
    not_carried_because: str | None
    """The reason, if the core was to carry a network and cannot."""


def system_verilog(design: Design) -> str:
    return verilog_of(System, TOP, target_of(design))


def generate(
    source: Design | Network,
    folder: str | Path,
    interface: str = "bytes",
    board: str | None = None,
    *,
    name: str = TOP,
    carry: bool = True,
    data: Source | None = None,
    samples: int | None = None,
) -> Generated:
    """A network's core starts with that network in it, unless `carry` is off.

    The AXI form's bench then classifies the first few `samples` that `data` holds out.
    """
    if interface.lower() not in INTERFACES:
        raise InputError(f"no interface named {interface}; {suggest(interface, INTERFACES)}")
    check_name(name)
    on_axi = interface.lower() == "axi"
    design = source.design if isinstance(source, Network) else source
    chosen_board = board_of(design, board)
    target = target_of(design, chosen_board)
    if on_axi and design.array:
        raise InputError("the array's controller has no AXI interface; leave out --interface")
    if on_axi and target.address:
        raise InputError(
            'hardware.link = "ethernet" and --interface axi are two ways to the core; leave one out'
        )
    to_carry = source if isinstance(source, Network) and carry else None
    target, obstacle = carrying(to_carry, target)
    check_output(Path(folder, f"{name}_axi.v" if on_axi else f"{name}.v"), GENERATED)
    bench_data = _bench_data(source, on_axi and bool(target.carried), data, samples)

    tables = register_map(target, quantise(design), on_axi)
    if on_axi:
        texts = _axi_texts(source, target, tables, bench_data)
    else:
        texts = _bytes_texts(design, chosen_board, target)
    texts["registers.json"] = json.dumps(tables, indent=1) + "\n"
    texts["registers.md"] = markdown(tables)
    texts = named_files(texts, name)

    files = [Path(folder, file) for file in texts]
    for path in files:  # all or none, since they belong together
        check_output(path, GENERATED)
    for path in files:
        write_text(path, GENERATED, texts[path.name])
    (map_file,) = (path for path in files if path.suffix == ".json")
    return Generated(files[0], files[0].stem, map_file, files, bool(target.carried), obstacle)


def _bench_data(
    source: Design | Network, has_carried_bench: bool, data: Source | None, samples: int | None
) -> Dataset | None:
    if data is None:
        if samples is not None:
            raise InputError("--samples counts those that the bench takes from --data; give both")
        return None
    if not has_carried_bench or not isinstance(source, Network):
        raise InputError(
            "--data is for the bench of a core that carries its network; it needs a network file, "
            "--interface axi, and memories that can carry it"
        )
    count = BENCH_SAMPLES if samples is None else samples
    if not 1 <= count <= MOST_BENCH_SAMPLES:
        raise InputError(f"the bench takes from 1 to {MOST_BENCH_SAMPLES} samples, not {count}")
    inputs, labels = unseen_samples(data, source.design, source.history).samples
    return Dataset(inputs[:count], labels[:count])


def _bytes_texts(design: Design, board: Board, target: Target) -> dict[str, str]:
    """The top module's file comes first."""
    texts: dict[str, str] = {}
    if target.address:
        assert board.phy
        system = EthernetSystem(target, board.phy.delays)
        texts = to_files(system, ETHERNET_TOP) | {f"{STACK_TOP}.v": system.stack_verilog()}
    texts |= files_of(System, TOP, target)
    if design.array:
        texts |= files_of(ArraySystem, f"{TOP}_array", target, design.array)
    return texts


def _axi_texts(
    source: Design | Network, target: Target, tables: RegisterMap, bench_data: Dataset | None
) -> dict[str, str]:
    if isinstance(source, Network):
        design, state = source.design, source.state
        scale = source.signal_scale or source.scale
    else:
        design = source
        state = initial_state(design, target.structure)
        scale = None
    if isinstance(source, Network) and target.carried:
        bench = self_check.carried_bench(source, target, bench_data)
    else:
        bench = self_check.loading_bench(design, target)
    rtl = files_of(AxiSystem, AXI_TOP, target)
    return rtl | {
        f"{TOP}.h": c_headers.registers_header(target, tables),
        f"{TOP}_network.h": c_headers.network_header(target, quantise(design), state, scale),
        f"{TOP}.core": core_file([file for file in rtl if file.endswith(CONTENTS_SUFFIX)]),
        f"{AXI_TOP}_tb.v": bench,
    }
