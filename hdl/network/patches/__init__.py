"""A convolution without time: each position sums a whole sample, and has at most one winner.

A *patch* is the input under the kernel at one position. A *plane* is one step of a patch, with a
bit for each source. `layer` shows how the blocks fit together.
"""
