import importlib
import sys
from pathlib import Path

import pytest

from onrecord.domain.errors import BadInput
from onrecord.readers.code import freeze_code, freeze_reference

RUN = "def run(): ...\n"


def write(folder: Path, files: dict[str, str]) -> None:
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")


def test_only_imported_files_are_frozen_and_none_is_run(tmp_path):
    app = "import json, yaml, onrecord, absent\nimport rules\nraise SystemExit\ndef run():\n    import late\n"
    write(tmp_path, {"app.py": app, "rules.py": "import app\n", "late.py": "", "unused.py": "", ".env": "A=1"})
    source = freeze_reference("app.py:run", tmp_path)
    assert source.code.files == {"app.py": app, "late.py": "", "rules.py": "import app\n"}
    assert (source.code.module, source.code.function, source.root) == ("app", "run", tmp_path)
    assert source.imports == {"json", "yaml", "onrecord", "absent"}
    assert source.secrets == []


def test_every_form_of_import_is_followed_through_packages(tmp_path):
    files = {
        "shop/__init__.py": "from . import settings\n",
        "shop/settings.py": "",
        "shop/claims/__init__.py": "",
        "shop/claims/app.py": (
            "from . import near\nfrom ..far import thing\nfrom shop import sub\nimport spaced.inner.leaf\n"
            "from shop.starred import *\nimport importlib\nimportlib.import_module('.named', __package__)\n"
            "importlib.import_module('plugin')\n" + RUN
        ),
        "shop/claims/near.py": "",
        "shop/claims/named.py": "",
        "shop/far.py": "thing = 1\n",
        "shop/sub.py": "",
        "shop/starred/__init__.py": "__all__ = ['listed']\n",
        "shop/starred/listed.py": "",
        "spaced/inner/leaf.py": "",
        "plugin.py": "",
    }
    write(tmp_path, files | {"shop/unused.py": "", "spaced/unused.py": ""})
    source = freeze_code(tmp_path / "shop/claims/app.py", "run")
    assert list(source.code.files) == sorted(files)
    assert (source.code.module, source.root, source.imports) == ("shop.claims.app", tmp_path, {"importlib"})


def test_a_function_in_a_packages_init(tmp_path):
    write(tmp_path, {"shop/__init__.py": "from .app import run\n", "shop/app.py": RUN})
    code = freeze_reference("shop/__init__.py:run", tmp_path).code
    assert (code.module, list(code.files)) == ("shop", ["shop/__init__.py", "shop/app.py"])


def test_a_relative_import_shows_a_namespace_package(tmp_path):
    write(tmp_path, {"spaced/app.py": "from .rules import x\n" + RUN, "spaced/rules.py": ""})
    code = freeze_reference("spaced/app.py:run", tmp_path).code
    assert (code.module, list(code.files)) == ("spaced.app", ["spaced/app.py", "spaced/rules.py"])


def test_a_loaded_module_keeps_the_name_that_it_was_imported_under(tmp_path, monkeypatch):
    write(tmp_path, {"loaded_space/app.py": RUN})
    monkeypatch.syspath_prepend(tmp_path)
    try:
        importlib.import_module("loaded_space.app")
        source = freeze_code(tmp_path / "loaded_space/app.py", "run")
    finally:
        del sys.modules["loaded_space.app"], sys.modules["loaded_space"]
    assert (source.code.module, source.root) == ("loaded_space.app", tmp_path)


def test_own_files_on_the_path_count_and_installed_ones_do_not(tmp_path, monkeypatch):
    files = {
        "scripts/app.py": "import mine, installed, tool, targeted, yaml.composer\n" + RUN,
        "scripts/targeted/__init__.py": "",
        "scripts/targeted-1.dist-info/RECORD": "targeted/__init__.py,,\n",
        "scripts/yaml/composer.py": "",  # a mere folder does not hide an installed package
        "src/mine/__init__.py": "",
        "lib/site-packages/installed.py": "",
        "env/pyvenv.cfg": "",
        "env/bin/tool.py": "",
    }
    write(tmp_path, files)
    for folder in ("src", "lib/site-packages", "env/bin"):
        monkeypatch.syspath_prepend(tmp_path / folder)
    source = freeze_code(tmp_path / "scripts/app.py", "run")
    assert list(source.code.files) == ["app.py", "mine/__init__.py"]
    assert source.imports == {"installed", "tool", "targeted", "yaml"}


def test_an_installed_application_is_frozen_without_its_neighbours(tmp_path):
    files = {"shop/__init__.py": "", "shop/app.py": "import other, shop.rules\n" + RUN, "shop/rules.py": ""}
    write(tmp_path / "site-packages", files | {"other.py": ""})
    source = freeze_code(tmp_path / "site-packages/shop/app.py", "run")
    assert (source.code.files, source.imports) == (files, {"other"})


@pytest.mark.parametrize(("name", "module"), [("decide", "decide"), ("app.v2.py", "app_v2"), ("a-b.py", "a-b")])
def test_a_script_of_any_name_can_be_imported_from_its_copy(tmp_path, name, module):
    write(tmp_path, {name: RUN})
    code = freeze_code(tmp_path / name, "run").code
    assert (code.module, code.files) == (module, {f"{module}.py": RUN})


@pytest.mark.parametrize(
    "data", [b"# coding: latin-1\r\nrun = '\xe9'\r\n", b"\xef\xbb\xbf# coding: utf-8\nrun = '\xc3\xa9'\n"]
)
def test_the_text_is_what_python_would_read(tmp_path, data):
    (tmp_path / "app.py").write_bytes(data)
    assert freeze_reference("app.py:run", tmp_path).code.files == {"app.py": "# coding: utf-8\nrun = 'é'\n"}


@pytest.mark.parametrize(
    ("reference", "message"),
    [
        ("app.py", "as in checks.py:score"),
        ("apps.py:run", "Did you mean 'app.py'"),
        ("app.py:ran", "no function 'ran'. Did you mean 'run'"),
        ("app.py:inner", "no function 'inner'"),
        ("app.py:run.<locals>.inner", "cannot be imported"),
        ("uses_broken.py:run", "broken.py:2 is not valid Python"),
        ("latin.py:run", "Save it as UTF-8"),
        ("nul.py:run", "nul.py"),
    ],
)
def test_what_cannot_be_frozen_is_named(tmp_path, reference, message):
    files = {
        "app.py": "def run():\n    def inner(): ...\n",
        "uses_broken.py": "import broken\n" + RUN,
        "broken.py": "\ndef (:\n",
        "nul.py": "\0",
    }
    write(tmp_path, files)
    (tmp_path / "latin.py").write_bytes(b"\n\nrun = '\xe9'\n")
    with pytest.raises(BadInput, match=message):
        freeze_reference(reference, tmp_path)
