import json
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest

from onrecord.extras import missing_extra
from tests.support.kit import finish, spawn

ROOT = Path(__file__).parents[1]
WITHOUT = "import sys; sys.modules.update(dict.fromkeys(sys.argv.pop(1).split())); import onrecord.__main__"


def test_the_wheel_and_the_sdist_hold_every_file_of_the_package(tmp_path):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "--directory", tmp_path], cwd=ROOT, check=True)
    files = (path for path in (ROOT / "src").rglob("*") if path.is_file() and "__pycache__" not in path.parts)
    wanted = {path.relative_to(ROOT / "src").as_posix() for path in files}
    assert {"onrecord/template/cases.csv", "onrecord/studio/static/studio.css"} <= wanted
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel, tarfile.open(next(tmp_path.glob("*.tar.gz"))) as sdist:
        assert wanted <= set(wheel.namelist())
        assert wanted <= {name.partition("/src/")[2] for name in sdist.getnames()}
        assert not [name for name in sdist.getnames() if "/.venv/" in name or "/.onrecord/" in name]


@pytest.mark.parametrize(
    ("missing", "words", "environment", "extra"),
    [
        ("fastapi uvicorn", ["serve", "--port", "0"], {}, "server"),
        ("psycopg", ["list", "assets"], {"ONRECORD_DATABASE_URL": "postgresql://127.0.0.1:9/none"}, "postgres"),
        ("torch transformers huggingface_hub", ["run", ROOT / "examples/policy-qa/experiment.yaml"], {}, "local"),
    ],
)
def test_a_missing_extra_gives_the_command_that_installs_it(missing, words, environment, extra):
    ran = finish(spawn(missing, *words, program=["-c", WITHOUT], **environment))
    assert (ran.code, f"pip install --editable '{ROOT}[{extra}]'" in ran.err) == (2, True), ran.err


@pytest.mark.parametrize(
    ("origin", "requirement"),
    [
        ({"url": "file:///a%20b/x.whl", "archive_info": {}}, "onrecord[server] @ file:///a%20b/x.whl"),
        ({"url": "file:///src", "dir_info": {}}, "onrecord[server] @ file:///src"),
        (
            {"url": "file:///src", "vcs_info": {"vcs": "git", "commit_id": "1a"}},
            "onrecord[server] @ git+file:///src@1a",
        ),
    ],
)
def test_the_command_names_where_this_copy_came_from(monkeypatch, tmp_path, origin, requirement):
    (installed := tmp_path / "onrecord-0.dist-info").mkdir()
    (installed / "METADATA").write_text("Name: onrecord\nVersion: 0\n")
    (installed / "direct_url.json").write_text(json.dumps(origin))
    monkeypatch.syspath_prepend(tmp_path)
    assert str(missing_extra("server", "Serving")).endswith(f"pip install '{requirement}'")
