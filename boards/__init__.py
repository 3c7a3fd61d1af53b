"""From a design to a board: the choice of lanes, the estimate, clocks, pins and bitstreams."""
