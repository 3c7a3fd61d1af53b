"""Vehicle detection and tracking. Without the `track` extra, importing it says how to get that."""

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
