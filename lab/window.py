"""Draws a device's timing windows, with those of the integer model and the RTL over them."""

from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray

from trispike.flow.generate import system_verilog
from trispike.flow.pictures import save_figure
from trispike.host.driver import Driver
from trispike.lab.synapse import PROBE, device_probe, measure
from trispike.model.design.file import load_design
from trispike.model.design.keys import Design
from trispike.model.devices.timing import Timing
from trispike.model.network.golden import Backend, GoldenModel
from trispike.model.network.state import State, initial_state
from trispike.model.plan.device_rule import device_rule
from trispike.model.plan.quantise import quantise
from trispike.model.plan.registers import Plan
from trispike.sim.cocotb_run import under_cocotb
from trispike.sim.simulators import check_can_simulate
from trispike.support.errors import InputError
from trispike.support.outputs import Kind, check_output

MAP_POINTS = 12
MAP_TITLES = ("pre-post-pre", "post-pre-post")
# Rows of (whether the last spike is post, first interval, second interval), in steps.
# A pair has `NO_FIRST` as its first interval.
Points = NDArray[np.int64]
NO_FIRST = -1


class Overlay(NamedTuple):
    picture: Path
    step_s: float
    table_error: float
    """The RTL's largest departure from the device, over the device's peak."""
    trace_error: float | None
    """The same for the trace rule that fits best, if its signs can fit at all."""
    rtl_equals_model: bool


def window(device: str, picture: Path, overrides: dict[str, Any] | None = None) -> Overlay:
    check_can_simulate()
    if picture.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise InputError(f"{picture} must end in .png, .svg or .pdf")
    kind = Kind("a picture of timing windows")
    check_output(picture, kind)
    keys = {"device.name": device} | PROBE
    timing, finest_s = device_probe(keys | (overrides or {}))
    keys |= {"network.step_s": finest_s} | (overrides or {})
    design = load_design("tiny", keys | {"device.rule": "table"})
    points = _points(design.device.interval_steps, timing.has_triplets)
    physics = _physics(timing, points, design.network.step_s)

    curves = {
        "device": physics,
        "model": _measured(design, points),
        "RTL": _measured(design, points, on_rtl=True),
    }
    with suppress(InputError):
        curves["trace rule"] = _measured(
            load_design("tiny", keys | {"device.rule": "trace"}), points
        )
    errors = {
        name: float(abs(dw - physics).max() / abs(physics).max()) for name, dw in curves.items()
    }
    save_figure(_figure(design, points, curves, errors), picture, kind)
    same = bool(np.array_equal(curves["model"], curves["RTL"]))
    return Overlay(picture, design.network.step_s, errors["RTL"], errors.get("trace rule"), same)


def _points(steps: int, triplets: bool) -> Points:
    # Simultaneous spikes count as pre before post.
    points = [(0, NO_FIRST, dt) for dt in range(1, steps)]
    points += [(1, NO_FIRST, dt) for dt in range(steps)]
    if triplets:
        grid = np.unique(np.rint(np.geomspace(1, steps - 2, MAP_POINTS))).astype(int).tolist()
        points += [(on_post, dt1, dt2) for on_post in (0, 1) for dt1 in grid for dt2 in grid]
    return np.array(points)


def _physics(timing: Timing, points: Points, step_s: float) -> NDArray[np.float64]:
    """The device's own update at each point."""
    on_post, first, second = points.T
    first_s, second_s = abs(first) * step_s, second * step_s
    pairs = timing.pair(np.where(on_post, second_s, -second_s))
    triplets = np.where(
        on_post, timing.post_pre_post(first_s, second_s), timing.pre_post_pre(first_s, second_s)
    )
    return np.where(first == NO_FIRST, pairs, triplets)


def _measured(design: Design, points: Points, on_rtl: bool = False) -> NDArray[np.float64]:
    """The update at each point, on the model or the RTL, in the device's units."""
    plan, rule = quantise(design), device_rule(design)
    state = initial_state(design, plan.structure)
    assert rule is not None
    if on_rtl:
        updates = under_cocotb(system_verilog(design), _rtl_updates, plan, state, points)
    else:
        updates = _updates(GoldenModel(plan, state), points)
    return updates * rule.peak / (design.device.amplitude * design.rule.gain)


def _rtl_updates(transport: Any, plan: Plan, state: State, points: Points) -> NDArray[np.float64]:
    return _updates(Driver(transport, plan, state), points)


def _updates(core: Backend, points: Points) -> NDArray[np.float64]:
    """What the last spike adds to the change that the earlier ones make."""

    def change(on_post: int, own: list[int], other: list[int]) -> float:
        """`own` are the steps of the side that spikes last."""
        return measure(core, other, own) if on_post else measure(core, own, other)

    updates = []
    for on_post, first, second in points.tolist():
        if first == NO_FIRST:
            updates.append(change(on_post, [second], [0]))
        else:
            whole = change(on_post, [0, first + second], [first])
            updates.append(whole - change(on_post, [0], [first]))
    return np.array(updates)


def _figure(
    design: Design, points: Points, curves: dict[str, NDArray[np.float64]], errors: dict[str, float]
) -> Figure:
    styles: dict[str, dict[str, Any]] = {
        "device": {"color": "black", "linewidth": 1.2},
        "model": {"color": "tab:blue", "marker": "o", "linestyle": "", "fillstyle": "none"},
        "RTL": {"color": "tab:red", "marker": ".", "linestyle": "", "markersize": 4},
        "trace rule": {"color": "tab:green", "linestyle": ":", "linewidth": 1.2},
    }
    on_post, first, second = points.T
    step_ms = design.network.step_s * 1e3
    is_pair = first == NO_FIRST
    figure = Figure(figsize=(5 if is_pair.all() else 13, 4.4), layout="constrained")
    pair_axes, *map_axes = figure.subplots(1, 1 if is_pair.all() else 3, squeeze=False)[0]
    for name, dw in curves.items():
        label = name if name == "device" else f"{name}: within {errors[name]:.1%}"
        for side, sign in ((0, -1), (1, 1)):
            chosen = is_pair & (on_post == side)
            legend = label if side else None
            pair_axes.plot(
                sign * second[chosen] * step_ms, dw[chosen], label=legend, **styles[name]
            )
        for side, axes in enumerate(map_axes):
            for dt1 in np.unique(first[~is_pair])[::3]:
                chosen = (first == dt1) & (on_post == side)
                axes.semilogx(second[chosen] * step_ms, dw[chosen], **styles[name])
                if name == "device":
                    start = (second[chosen][0] * step_ms, dw[chosen][0])
                    axes.annotate(f"{dt1 * step_ms:.3g} ", start, ha="right", va="center", size=8)
            axes.set(
                title=f"{MAP_TITLES[side]}, by first interval in ms", xlabel="second interval, ms"
            )
            axes.set_xlim(left=step_ms / 2)
    pair_axes.set(title="pairs", xlabel="t_post - t_pre, ms", ylabel="update at the last spike")
    pair_axes.legend(fontsize=8)
    figure.suptitle(design.device.content.name if design.device.content else "", parse_math=False)
    return figure
