"""Getting the TIMIT sample: from this machine, by a checksummed download, or from conda-forge."""

import logging
import os
import shutil
import subprocess
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path

import pooch

from gslpy.corpora.timit import is_sample
from gslpy.errors import InputError
from gslpy.locks import locked

URL = "https://raw.githubusercontent.com/nltk/nltk_data/gh-pages/packages/corpora/timit.zip"
SHA256 = "666c6650fb054001e2e1d9aa9b1889fc46629a0081ced7049686c2a598326668"
_SYSTEM_FOLDERS = ("/usr/share", "/usr/local/share", "/usr/lib", "/usr/local/lib")
_CONDA_SECONDS = 1800

log = logging.getLogger(__name__)


def _nltk_folders() -> list[Path]:
    named = [Path(name) for name in os.environ.get("NLTK_DATA", "").split(os.pathsep) if name]
    conda = [f"{os.environ['CONDA_PREFIX']}/lib"] if "CONDA_PREFIX" in os.environ else []
    return named + [Path(parent, "nltk_data") for parent in (str(Path.home()), *conda, *_SYSTEM_FOLDERS)]


def _copies(scratch: Path, url: str, sha256: str) -> Iterator[Path]:
    """Folders or zip files that may hold the sample, each fetched only if those before it did not serve."""
    yield from (folder / "corpora" / "timit.zip" for folder in _nltk_folders())
    log.info("downloading %s", url)
    pooch.get_logger().setLevel(logging.ERROR)
    try:
        yield Path(pooch.retrieve(url, f"sha256:{sha256}", "timit.zip", scratch))
    except (OSError, ValueError) as error:
        log.warning("the download failed: %s", str(error)[:200])
    for tool in filter(shutil.which, ("micromamba", "mamba", "conda")):
        log.info("fetching NLTK's data from conda-forge with %s (about 500 MB, once)", tool)
        command = [tool, "create", "-y", "-q", "--no-deps", "-p", str(scratch / tool)]
        try:
            subprocess.run(
                [*command, "--override-channels", "-c", "conda-forge", "nltk_data"],
                env=os.environ | {"CONDA_PKGS_DIRS": str(scratch / "packages")},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=_CONDA_SECONDS,
                check=True,
            )
        except OSError, subprocess.SubprocessError:
            log.warning("%s could not install nltk_data", tool)
        yield from scratch.glob(f"{tool}/**/nltk_data/corpora/timit*")


def find_sample(url: str = URL, sha256: str = SHA256) -> Path:
    """The sample's folder. What had to be fetched or unpacked is kept in the user's cache."""
    cache = Path(pooch.os_cache("gslpy")) / "timit-sample"
    data = [Path(os.environ["GSLPY_DATA"], "timit-sample")] if "GSLPY_DATA" in os.environ else []
    for folder in (cache, *data, *(folder / "corpora" / "timit" for folder in _nltk_folders())):
        if is_sample(folder):
            return folder.absolute()
    cache.parent.mkdir(parents=True, exist_ok=True)
    with locked(f"{cache}.lock"), tempfile.TemporaryDirectory(dir=cache.parent) as scratch:
        for copy in () if is_sample(cache) else _copies(Path(scratch), url, sha256):
            if zipfile.is_zipfile(copy):
                shutil.unpack_archive(copy, Path(scratch, "unpacked"), "zip")
                copy = Path(scratch, "unpacked", "timit")
            if is_sample(copy):
                shutil.rmtree(cache, ignore_errors=True)
                copy.rename(cache)
                break
    if not is_sample(cache):
        raise InputError(
            "the TIMIT sample is not on this machine and could not be fetched. "
            f"Get {url} by any means, unzip it, and pass the folder with --corpus"
        )
    return cache
