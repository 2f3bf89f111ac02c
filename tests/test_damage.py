import subprocess
import sys
from pathlib import Path

import pytest

ARCHIVES = "binary text gzip compressed2 compressed3 compressed5 sparse text-sparse labels text-labels"


@pytest.mark.skipif(sys.platform != "linux", reason="the memory cap needs Linux")
@pytest.mark.parametrize("kinds", [ARCHIVES, "ctm textgrid phn lab"])
def test_damaged_files_never_crash_hang_or_pass_for_whole(kinds):
    command = [sys.executable, Path(__file__).with_name("fuzz.py"), *kinds.split()]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (result.returncode, result.stderr) == (0, "")
