"""The sequential engine: the core's ports and results, in a fraction of its logic.

An iCE40 has too few cells for one datapath a job. Here a single small processor does every job,
from a microprogram that is generated for the network's structure.
"""
