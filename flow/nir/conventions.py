"""What a graph does not record: the step that it ran at, and how its framework steps and resets.

Checked against the sources of snnTorch 1.0, Norse 1.1 and its successor, Sinabs 3.1, Rockpool 3.1.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy.special import lambertw

from trispike.flow.nir.graph_file import Floats, Graph, Node, Shape
from trispike.support.errors import InputError, suggest

SNNTORCH, NORSE, SINABS, ROCKPOOL = "snntorch", "norse", "sinabs", "rockpool"
SNNTORCH_STEP_S, USUAL_STEP_S = 1e-4, 1e-3
GRAPH_STEP_KEY = "graph_step_s"  # in the metadata of an export
MOST_SPIKES = 15  # of one neuron in a step
SAME_SHARE = 1e-4  # numbers that differ by less than this share count as equal
TAU_SPREAD = 1.25  # by which time constants may have been scattered after snnTorch's export

FIRING = ("IF", "LIF", "CubaLIF", "Threshold")
INTEGRATING = ("I", "LI", "CubaLI")
MEMBRANE_TAU = {"LIF": "tau", "LI": "tau", "CubaLIF": "tau_mem", "CubaLI": "tau_mem"}


class Firing(NamedTuple):
    reset: str = "zero"
    spikes_per_step: int = 1
    at_threshold: bool = False
    """Reaching the threshold is enough."""


FRAMEWORKS = {
    SNNTORCH: Firing("subtract-late"),
    NORSE: Firing(),
    SINABS: Firing("subtract", MOST_SPIKES, at_threshold=True),
    ROCKPOOL: Firing("subtract", MOST_SPIKES, at_threshold=True),
}


class Filter(NamedTuple):
    """In each step, for each neuron: state = state * kept + input * gain + drift."""

    kept: Floats
    gain: Floats
    drift: Floats


class Conventions(NamedTuple):
    framework: str | None
    """None for NIR's own equations, by Euler's rule."""
    step_s: float
    graph_step: float
    """That step in the graph's own unit of time."""
    firing: Firing

    def filters(self, node: Node, shape: Shape) -> list[Filter]:
        """The filter of the synaptic current, if the node has one, and then the membrane's."""
        if node.kind == "Threshold":
            zeros = node.each("", shape, default=0)
            return [Filter(zeros, zeros + 1, zeros)]
        if node.kind not in MEMBRANE_TAU:
            r = node.each("r", shape)
            return [Filter(np.ones_like(r), r, np.zeros_like(r))]
        kept, gain = self._stepped(node, shape, MEMBRANE_TAU[node.kind], "r")
        membrane = Filter(kept, gain, (1 - kept) * node.each("v_leak", shape, default=0))
        if not node.kind.startswith("Cuba"):
            return [membrane]
        kept, gain = self._stepped(node, shape, "tau_syn", "w_in")
        return [Filter(kept, gain, np.zeros_like(kept)), membrane]

    def _stepped(self, node: Node, shape: Shape, tau_key: str, key: str) -> tuple[Floats, Floats]:
        """What a step keeps of the state, and what it adds of the input."""
        taus = node.each(tau_key, shape, may_be_endless=True)
        factors = node.each(key, shape, default=1, may_be_endless=True)
        is_current = key == "w_in"
        is_snntorch = self.framework == SNNTORCH
        # A learnt beta above 1 gives a negative tau, and snnTorch holds it at 1.
        if (taus == 0).any() or (taus.min() < 0 and not is_snntorch):
            raise InputError(f"{node} has a {tau_key} that is not above 0")
        if (np.isinf(factors) & ~np.isinf(taus)).any():
            raise InputError(f"{node} holds something other than finite numbers as its {key}")
        shares = self.graph_step / taus  # by Euler's rule, what a step loses of the state

        if self.framework == SINABS:
            kept = np.exp(-shares)
            gain = factors * (1 - kept) if node.kind == "LIF" else factors
            return kept, gain
        if self.framework == ROCKPOOL:
            kept = np.exp(-shares)
            gain = kept if is_current or node.kind == "LI" else np.ones_like(kept)
            return kept, gain
        if self.framework == NORSE and shares.min() > 1 + SAME_SHARE:
            shares = shares * self.graph_step  # up to Norse 1.1, it wrote tau times the step
        if shares.max() > 1 + SAME_SHARE and not (is_snntorch and _has_snntorchs_r(node)):
            raise InputError(
                f"{node} has a {tau_key} of {taus.min():g} s, under the step of "
                f"{self.graph_step:g} s; give --from, or --set network.step_s with the step that "
                "it was trained at"
            )
        kept = np.clip(1 - shares, 0, 1)
        if self.framework == NORSE and is_current:
            return kept, factors
        # snnTorch writes a beta of 1 as an endless tau and an endless r.
        is_endless = np.isinf(factors)
        finite_factors = np.where(is_endless, 0, factors)
        return kept, np.where(is_endless, 1, finite_factors * shares)


def conventions_of(
    graph: Graph, framework: str | None, step_s: float | None, has_reset: bool
) -> tuple[Conventions, list[str]]:
    """How to step the graph, and notes for the user. `step_s` and `has_reset` are what they set.

    A graph that leaves this open is refused: a wrong guess would silently give another network.
    """
    if "network.step_s" in graph.metadata:
        if framework:
            raise InputError("Trispike exported it with its step and resets; leave out --from")
        return _of_export(graph.metadata, step_s), []
    nodes = list(graph.nodes.values())
    leaky = [node for node in nodes if node.kind in MEMBRANE_TAU]
    if framework:
        return _of_framework(framework, leaky, step_s), []
    if _is_from_sinabs(nodes):
        note = (
            "The graph is taken as Sinabs', the one framework that writes IF and SumPool2d nodes."
        )
        return _of_framework(SINABS, leaky, step_s), [note]

    unknown = [node for node in leaky if not _is_from_snntorch(node)]
    unknown += [node for node in nodes if node.kind == "Delay" and not leaky]
    if unknown and step_s is None:
        raise InputError(
            f"{unknown[0]} depends on the step that it was trained at, which the graph does not "
            f"record; name its framework with --from {'|'.join(FRAMEWORKS)}, or give the step, as "
            "in --set network.step_s=0.001"
        )
    plain = [node for node in nodes if node.kind == "IF"]
    if plain and not has_reset:
        raise InputError(
            f"the graph does not record how {plain[0]} resets; name its framework, as in --from "
            "sinabs, or add --set neuron.reset=zero or --set neuron.reset=subtract"
        )
    step_s = step_s or SNNTORCH_STEP_S
    if leaky and not unknown and np.isclose(step_s, SNNTORCH_STEP_S, SAME_SHARE, 0):
        return Conventions(SNNTORCH, step_s, step_s, Firing()), []
    notes = []
    if leaky:
        notes.append(
            f"The graph's equations are stepped by Euler's rule at {step_s:g} s. Frameworks "
            "depart from that, each in its way: if it comes from one, name that with --from."
        )
    return Conventions(None, step_s, step_s, Firing()), notes


def known_framework(name: str | None) -> str | None:
    if name is None:
        return None
    if name.lower() not in FRAMEWORKS:
        raise InputError(f"--from {name} is unknown; {suggest(name, list(FRAMEWORKS))}")
    return name.lower()


def _of_export(metadata: Mapping[str, Any], step_s: float | None) -> Conventions:
    recorded = Node("metadata", "of the graph", dict(metadata))
    own_step_s = float(recorded.values("network.step_s").min())
    graph_step = float(recorded.values(GRAPH_STEP_KEY, own_step_s).min())
    if graph_step <= 0:
        raise InputError("the step in its metadata is not above 0")
    return Conventions(None, step_s or own_step_s, graph_step, Firing())


def _of_framework(framework: str, leaky: list[Node], step_s: float | None) -> Conventions:
    """Where a framework fixes the graph's step, `step_s` only gives its length in the data."""
    usual_s = graph_step = USUAL_STEP_S
    if framework == SNNTORCH:
        usual_s = graph_step = SNNTORCH_STEP_S
    elif framework == SINABS:
        graph_step = 1
    elif framework == ROCKPOOL and leaky and (written_s := _rockpool_step_s(leaky[0])):
        usual_s = graph_step = written_s
    elif step_s:
        graph_step = step_s
    return Conventions(framework, step_s or usual_s, graph_step, FRAMEWORKS[framework])


def _steps_in_r(node: Node) -> Floats:
    """tau / r of each neuron."""
    taus = node.values(MEMBRANE_TAU[node.kind], may_be_endless=True).ravel()
    rs = node.values("r", may_be_endless=True).ravel()
    if len(taus) != len(rs) and min(len(taus), len(rs)) > 1:
        raise InputError(f"{node} has {len(taus)} time constants and {len(rs)} values of r")
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(np.isinf(taus) & np.isinf(rs), SNNTORCH_STEP_S, taus / rs)


def _has_snntorchs_r(node: Node) -> bool:
    """snnTorch's exporter always writes r = tau / 0.1 ms."""
    return np.allclose(_steps_in_r(node), SNNTORCH_STEP_S, SAME_SHARE, 0)


def _is_from_snntorch(node: Node) -> bool:
    """True also if its time constants were scattered after the export, to imitate a chip."""
    shares = _steps_in_r(node) / SNNTORCH_STEP_S
    is_scattered = 1 / TAU_SPREAD < shares.min() < 1 < shares.max() < TAU_SPREAD
    is_r_above_1 = node.values("r", may_be_endless=True).min() > 1  # Norse and Sinabs write r = 1
    return _has_snntorchs_r(node) or (is_scattered and is_r_above_1)


def _is_from_sinabs(nodes: list[Node]) -> bool:
    timed = [node for node in nodes if node.kind in (*FIRING, *INTEGRATING, "Delay")]
    is_plain = all(node.kind == "IF" and (node.values("r") == 1).all() for node in timed)
    return bool(timed) and is_plain and any(node.kind == "SumPool2d" for node in nodes)


def _rockpool_step_s(node: Node) -> float | None:
    """Solves Rockpool's r = tau / step * exp(-step / tau). None unless that gives a round step."""
    tau, r = (node.values(key).flat[0] for key in (MEMBRANE_TAU[node.kind], "r"))
    if min(tau, r) <= 0:
        return None
    step_s = tau * lambertw(1 / r).real
    rounded_s = float(f"{step_s:.3g}")
    return rounded_s if np.isclose(step_s, rounded_s, SAME_SHARE / 10, 0) else None
