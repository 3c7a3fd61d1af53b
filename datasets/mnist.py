"""MNIST (LeCun, Cortes and Burges; CC BY-SA 3.0): the download, and an excerpt that ships."""

import gzip
import hashlib
import http.client
import logging
import os
import urllib.request
import zlib
from pathlib import Path

from trispike.support.cache import cache_folder, writing_to_cache
from trispike.support.errors import RunError
from trispike.support.files import atomic_path

EXCERPT = Path(__file__).with_name("mnist_excerpt.npz")
MIRROR = "https://storage.googleapis.com/cvdf-datasets/mnist"
MAX_FILE_BYTES = 64 << 20
# Of the unpacked files, so that any mirror's compression will do.
SHA256 = {
    "t10k-images-idx3-ubyte": "0fa7898d509279e482958e8ce81c8e77db3f2f8254e26661ceb7762c4d494ce7",
    "t10k-labels-idx1-ubyte": "ff7bcfd416de33731a308c3f266cc351222c34898ecbeaf847f06e48f7ec33f2",
    "train-images-idx3-ubyte": "ba891046e6505d7aadcbbe25680a0738ad16aec93bde7f9b65e87a2fc25776db",
    "train-labels-idx1-ubyte": "65a50cbbf4e906d70832878ad85ccda5333a97f0f4c3dd2ef09a8a9eef7101c5",
}

log = logging.getLogger(__name__)


def downloaded_mnist() -> Path:
    """The folder in the user's cache. `TRISPIKE_MNIST_URL` names another mirror."""
    folder = cache_folder("mnist")
    mirror = os.environ.get("TRISPIKE_MNIST_URL", MIRROR)
    for name, checksum in SHA256.items():
        path = folder / name
        url = f"{mirror.rstrip('/')}/{name}.gz"
        if path.exists() and hashlib.sha256(path.read_bytes()).hexdigest() == checksum:
            continue
        log.info("Downloading %s", url)
        try:
            with urllib.request.urlopen(url, timeout=30) as packed, gzip.open(packed) as file:
                content = file.read(MAX_FILE_BYTES)
        except (OSError, EOFError, ValueError, zlib.error, http.client.HTTPException) as error:
            raise RunError(
                f"cannot download {url}: {error}; give --data a folder with MNIST's IDX files"
            ) from None
        if hashlib.sha256(content).hexdigest() != checksum:
            raise RunError(f"{url} fails its checksum, and was not kept")
        with writing_to_cache(), atomic_path(path) as temporary:
            temporary.write_bytes(content)
    return folder
