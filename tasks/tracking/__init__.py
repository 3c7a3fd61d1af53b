"""Vehicle detection and tracking. Without the `track` extra, importing it says how to get that."""

from importlib import import_module
from importlib.util import find_spec

from trispike.model.errors import InputError

EXTRA_MODULES = ("torch", "av", "cv2", "filterpy", "pycocotools", "supervision", "trackers")

if missing := [name for name in EXTRA_MODULES if find_spec(name) is None]:
    raise InputError(
        f"tracking needs the track extra ({', '.join(missing)} not found); "
        'in Trispike\'s folder, run: pip install ".[track]"'
    )
try:
    import_module("cv2")
except ImportError as error:
    raise InputError(
        f"OpenCV does not load: {error}; on Debian or Ubuntu, install libgl1 and libglib2.0-0"
    ) from None
