"""Narrower hardware for short samples. Within the limit, every result stays as it is."""

from trispike.model.plan.structure import LayerShape, Structure


def bounded(structure: Structure, most_steps: int) -> Structure:
    """For samples of at most so many steps, each from a reset, and with no forced spike.

    The host loads it with the same registers and memories as `structure`.
    """
    layers: list[LayerShape] = []
    for layer in structure.layers:
        connection = layer.connection
        neuron = layer.neuron._replace(can_be_forced=False)
        if layers:
            connection = connection._replace(most_active=layers[-1].most_active_outputs)
        longest_gap = min(layer.longest_gap, (1 << most_steps.bit_length()) - 1)
        layer = layer._replace(
            connection=connection, neuron=neuron, longest_gap=longest_gap, most_steps=most_steps
        )
        layers.append(layer if neuron.fires else _with_narrow_scores(layer))
    return structure._replace(layers=tuple(layers))


def _with_narrow_scores(layer: LayerShape) -> LayerShape:
    neuron = layer.neuron
    if not neuron.is_clocked:  # otherwise its width says where a potential stops
        neuron = neuron._replace(potential_bits=layer.drive_limit.bit_length())
    # The width of a clocked potential leaves out the sign, for which `drive_limit` has room.
    score_bits = neuron.potential_bits + layer.step_bits + (1 if neuron.is_clocked else 0)
    return layer._replace(neuron=neuron, score_bits=min(layer.score_bits, score_bits))
