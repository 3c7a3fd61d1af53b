"""`array circuit` and `array calibrate`. Each imports its work late."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from trispike.cli.array_options import PRESET, DesignOption, array_design
from trispike.cli.options import OnOption, SetOption
from trispike.cli.output import JsonOption, report
from trispike.cli.progress import progress_bar
from trispike.support.errors import InputError, RunError

if TYPE_CHECKING:
    from trispike.sim.array.spice.checks import Simulated


def circuit(
    output: Annotated[
        Path, typer.Option("-o", "--output", metavar="DIR", help="The folder for the three files.")
    ],
    simulate: Annotated[
        bool, typer.Option("--simulate", help="Also check the circuit in ngspice.")
    ] = False,
    design: DesignOption = PRESET,
    assignments: SetOption = None,
    as_json: JsonOption = False,
) -> None:
    """Write the front end's KiCad netlist, parts list and schematic.

    The circuit follows from the design's [array] table. It needs the circuit extra.

    Example: trispike array circuit --design mine.toml --simulate -o front-end
    """
    from trispike.boards.circuit.description import describe
    from trispike.boards.circuit.files import write_circuit
    from trispike.lab.array.virtual import section_of
    from trispike.model.array.circuit import FIXED_KEYS
    from trispike.model.design.file import is_network_file, load_design, parse_overrides, with_keys

    keys = parse_overrides(assignments or ())
    # The limits on these two voltages are checked against them, so they may have to follow.
    allowed = [f"array.{key}" for key in (*FIXED_KEYS, "potentiate_v", "depress_v")]
    for key in keys:
        if key not in allowed:
            raise InputError(f"{key} has no bearing on the circuit; leave it out")
    if is_network_file(design):
        chosen = with_keys(load_design(design), keys)
    else:
        chosen = load_design(design, keys)
    front_end = describe(section_of(chosen))
    files = write_circuit(front_end, output)
    count, supply_v = len(front_end.netlist.placed), front_end.values.gate_supply_v
    result: dict[str, Any] = {**files._asdict(), "part_count": count, "gate_supply_v": supply_v}
    lines = [
        f"The circuit has {count} parts, and passes the electrical rules check",
        f"Its gate stage needs supplies of +{supply_v:g} V and -{supply_v:g} V",
        f"Wrote {files.netlist}, {files.parts} and {files.schematic}",
        "Before you order, read the last column of the parts list: it says what is unchecked",
    ]
    failures: list[str] = []
    if simulate:
        from trispike.sim.array.spice import checks

        with progress_bar() as progress:
            found = checks.simulate(front_end, progress)
        failures = found.failures
        result["simulation"] = {
            "power": found.power._asdict(),
            "gate_supplies_lost": found.gate_supplies_lost._asdict(),
            "exact": found.exact._asdict(),
            "at_limits": found.at_limits._asdict(),
            "failures": failures,
        }
        lines += _simulation_lines(found)
    report(as_json, result, lines)
    if failures:
        raise RunError(f"in ngspice, {'; '.join(failures)}")


def _simulation_lines(found: "Simulated") -> list[str]:
    power, lost, exact, worst, failures = found
    lines = [
        f"{title}: gates {seen.lowest_gate_v:+.2f} to {seen.highest_gate_v:+.2f} V, and at most "
        f"{seen.channel_v * 1e3:.0f} mV across a cell"
        for title, seen in (("Supplies in any order", power), ("Gate supplies lost", lost))
    ]
    lines += [
        f"Readings settle in {max(exact.settle_s, worst.settle_s) * 1e6:.1f} us",
        f"With exact parts, a cell is {exact.cell_error:.2%} off the golden model, and a whole "
        f"column {exact.column_error:.2%}",
        f"With all parts at their limits, readings are "
        f"{max(worst.cell_error, worst.column_error):.2%} off, and {worst.calibrated_error:.2%} "
        "after calibration",
        f"A gate pulse is then within {worst.gate_error_v * 1e3:.0f} mV, and moves other gates by "
        f"{worst.idle_gate_v * 1e3:.0f} mV",
    ]
    if not failures:
        lines.append("All checks in ngspice pass")
    return lines


def calibrate(
    output: Annotated[
        Path | None,
        typer.Option(
            "-o",
            "--output",
            metavar="FILE.toml",
            help="A new design that holds the calibration, or the file of --design itself.",
        ),
    ] = None,
    resistors: Annotated[
        str | None,
        typer.Option(
            metavar="OHM|TABLE",
            help="The resistors in place of cells, such as 1M, or a table of each one's value.",
        ),
    ] = None,
    to_ground: Annotated[
        str | None,
        typer.Option(metavar="OHM", help="The resistor from column 0 to ground, if it differs."),
    ] = None,
    design: DesignOption = PRESET,
    on: OnOption = "model",
    assignments: SetOption = None,
    as_json: JsonOption = False,
) -> None:
    """Measure the read voltage and the gain, with known resistors in the socket.

    Commands that are given the design of -o then use both in their readings. No gate is driven.

    Example: trispike array calibrate --resistors 1M --design mine.toml -o mine.toml --on rtl
    """
    from trispike.lab.array.calibrated_design import check_design_output, save_design
    from trispike.lab.array.calibration import calibrate, read_resistors
    from trispike.lab.array.station import is_real
    from trispike.lab.array.virtual import section_of

    chosen = array_design(design, assignments, None, on)
    section = section_of(chosen)
    fitted = read_resistors(section, resistors, to_ground)
    if resistors is None and is_real(on):
        raise InputError(
            f"say what is in the socket; this array suits --resistors {1 / fitted.cells_s.max():g} "
            f"--to-ground {1 / fitted.to_ground_s:g}"
        )
    if output:
        check_design_output(output, design, bool(assignments))
    done = calibrate(chosen, fitted, on)
    if output:
        save_design(done.design, output, design)
    result = {
        **done.found._asdict(),
        "error_before": done.error_before,
        "spread": done.spread,
        "resistors": done.resistors,
        "design": output,
    }
    lines = [
        f"Read voltage: {done.found.read_v * 1e3:.2f} mV (nominal {section.read_v * 1e3:g})",
        f"Gain: {done.found.feedback_ohm:.5g} ohm (nominal {section.feedback_ohm:g})",
        f"Without calibration, conductances are off by {done.error_before:+.1%}",
        f"With it, the {done.resistors} resistors read within {done.spread:.2%} of their values",
    ]
    if output:
        lines.append(f"Wrote {output}; give it to later commands with --design")
    else:
        lines.append("Nothing is saved; -o FILE.toml keeps the calibration for later readings")
    report(as_json, result, lines)
