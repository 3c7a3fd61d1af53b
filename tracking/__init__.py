"""Vehicle detection and tracking. Without the `track` extra, importing it says how to get that.

A frame goes through `retina` and `network` to become a `detector`'s boxes. `tracklets` chains the
boxes from frame to frame. `tracker` gives each chain an id, and asks `reunion` whether it is a
vehicle that was lost. `run` puts these together.
"""

from importlib import import_module

from trispike.support.errors import InputError
from trispike.support.extras import require

MODULES = (
    "torch",
    "av",
    "cv2",
    "filterpy",
    "pycocotools",
    "supervision",
    "threadpoolctl",
    "trackers",
)

require("track", "tracking", *MODULES)
try:
    import_module("cv2")
except ImportError as error:
    raise InputError(
        f"OpenCV does not load: {error}; on Debian or Ubuntu, install libgl1 and libglib2.0-0"
    ) from None
