"""The files that event cameras' own software writes: AEDAT4, EVT2 and EVT3."""

from pathlib import Path

import numpy as np

from trispike.support.errors import InputError
from trispike.support.extras import require

CAMERA_SUFFIXES = {".aedat4", ".raw"}
EVENT = np.dtype([("x", np.uint16), ("y", np.uint16), ("t", np.int64), ("p", np.uint8)])


def read_camera_file(path: Path, most_events: int) -> np.ndarray:
    """The events in Tonic's layout, with their times counted from the first one."""
    require("events", f"reading {path.name}", "faery")
    import faery

    is_aedat = path.suffix.lower() == ".aedat4"
    with path.open("rb") as file:
        # Without a header any bytes would pass for EVT3.
        if not is_aedat and file.read(1) != b"%":
            raise InputError(f"{path} lacks the header that says whether it is EVT2 or EVT3")
    packets, count = [], 0
    try:
        for packet in faery.events_stream_from_file(path, file_type="aedat" if is_aedat else "evt"):
            packets.append(packet)
            count += len(packet)
            if count > most_events:
                break
    except Exception as error:  # faery raises no narrower kind
        raise InputError(f"{path} is no readable event file: {error!s:.200}") from None
    if count > most_events:
        raise InputError(f"{path} is over the limit of {most_events:,} events")
    if not count:
        raise InputError(f"{path} holds no events")
    decoded = np.concatenate(packets)
    events = np.empty(count, EVENT)
    events["x"] = decoded["x"]
    events["y"] = decoded["y"]
    events["p"] = decoded["on"]
    events["t"] = decoded["t"] - decoded["t"].min()
    return events
