import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("page", ["README.md", "docs/http-api.md"])
def test_the_documented_curl_lines_get_answers(server, page, unavailable):
    if not shutil.which("curl"):
        unavailable("curl is not on the path")
    lines = re.findall(r"^curl (.*)", (ROOT / page).read_text("utf-8").replace("\\\n", ""), re.MULTILINE)
    assert lines
    for line in lines:
        command = "curl --silent --fail --noproxy '*' " + line.replace("http://127.0.0.1:8000", server.url)
        assert "model" in json.loads(subprocess.check_output(["bash", "-c", command]))
