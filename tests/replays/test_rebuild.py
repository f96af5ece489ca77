"""Frozen code runs on the packages that were recorded, which real uv takes from an index on loopback."""

import io
import json
import os
import platform
import shutil
import subprocess
import sys
import tarfile
import zipfile
from dataclasses import replace
from importlib import invalidate_caches
from pathlib import Path
from unittest import mock

import pytest

from onrecord import BadInput, Workspace
from onrecord.domain.assets import Asset
from onrecord.domain.executions import Configuration
from onrecord.intake import recording
from onrecord.workflows import installer, packages, rebuilding
from tests.support.apps import CLAIMS, load_app, newest, register_model, replay_newest, set_world
from tests.support.kit import all_bytes, cli
from tests.support.package_index import PackageIndex
from tests.support.remote_apps import Application
from tests.support.serving import Serving

OWN_NEEDS = [packages.this_runtime().packages[name] for name in rebuilding.OWN_NEEDS]
FRAMEWORK = "import wording\ndef request(claim): return wording.TEMPLATE.format(claim)"
APP = """
import framework

@onrecord.workflow(subject="claim", decision="verdict")
def decide(claim):
    return {"verdict": onrecord.complete("m", framework.request(claim))}
"""
PLAIN = "import framework\n@onrecord.workflow(decision='v')\ndef decide(): return {'v': framework.request('C-1')}"


class Machine:
    """The installation that this process and its subprocesses take for theirs."""

    def __init__(self, folder, index):
        self.folder, self.index = folder, index
        for found in OWN_NEEDS:
            rebuilding._link(found, folder)

    def install(self, *requirements):
        uv = [installer.uv_program(), "pip", "install", "--quiet", "--python", sys.executable, "--target", self.folder]
        subprocess.run([*uv, *requirements], check=True)
        self.restart()

    def uninstall(self, name):
        for path in self.folder.glob(f"{name}*"):
            shutil.rmtree(path) if path.is_dir() else path.unlink()
        self.restart()

    def restart(self):
        for name in ("framework", "wording", "private"):
            sys.modules.pop(name, None)
        shutil.rmtree(self.folder / "__pycache__", ignore_errors=True)
        invalidate_caches()
        packages.this_runtime.cache_clear()
        with mock.patch.object(sys, "path", [str(self.folder)]):
            packages.this_runtime()

    def upgrade(self):
        self.install("framework==2.0", "wording==2.0")


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """It has framework 1.0, whose request is worded by its dependency."""
    for name in [name for name in os.environ if name.startswith("UV_")]:
        monkeypatch.delenv(name)
    with PackageIndex() as index:
        settings = {"UV_DEFAULT_INDEX": index.url, "UV_NO_CONFIG": "1", "UV_HTTP_RETRIES": "0", "NO_PROXY": "127.0.0.1"}
        for name, value in (settings | {"XDG_CACHE_HOME": str(tmp_path / "cache")}).items():
            monkeypatch.setenv(name, value)
        monkeypatch.setenv("PYTHONPATH", str(folder := tmp_path / "site-packages"), prepend=":")
        monkeypatch.syspath_prepend(folder)
        for version, template in (("1.0", "Decide {}"), ("2.0", "Kindly decide {}")):
            index.publish("framework", version, {"framework.py": FRAMEWORK}, requires=["wording"])
            index.publish("wording", version, {"wording.py": f"TEMPLATE = {template!r}"})
        made = Machine(folder, index)
        made.install("framework==1.0", "wording==1.0")
        yield made
        made.restart()
    packages.this_runtime.cache_clear()


def inventories(workspace):
    return [one for one in workspace.list("assets") if one["kind"] == "packages"]


def rebuilt(workspace):
    return replay_newest(workspace, playback=True, rebuild=True)


def test_an_upgrade_and_a_deleted_folder_are_undone(workspace, server, machine, monkeypatch):
    server.script = lambda request: "deny"
    register_model(workspace, server)
    (home := Path("application").absolute()).mkdir()
    with monkeypatch.context() as there:
        there.chdir(home)
        load_app(APP).decide("C-1")
    source = newest(workspace)["id"]
    machine.upgrade()
    shutil.rmtree(home)
    machine.index.asked.clear()

    plain = cli("replay", source, "--playback", "--reason", "test", "--check")
    assert (plain.code, machine.index.asked) == (1, []), "nothing is downloaded unasked"
    assert "incomplete" in plain.words
    assert "The likely reason: Package framework: 1.0 then, 2.0 now. Package wording: 1.0 then, 2.0 now." in plain.words
    assert "--playback --rebuild" in plain.words

    replay = cli("replay", source, "--playback", "--rebuild", "--reason", "test", "--check", "--json")
    assert (replay.code, replay.json["result"], replay.json["changed_conditions"]) == (0, "reproduced", [])
    assert replay.json["rebuilt"].startswith(f"Python {platform.python_version()} with 5 of 5 recorded packages")
    live = workspace.replay(source, reason="test", rebuild=True)
    assert (live["result"], [one.prompt for one in server.requests]) == ("reproduced", ["Decide C-1"] * 2)


def test_a_study_rebuilds_each_environment_that_its_cohort_had(workspace, server, machine):
    server.script = lambda request: "deny"
    register_model(workspace, server)
    for claim in ("C-1", "C-2"):
        load_app(APP).decide(claim)
    machine.upgrade()
    load_app(APP).decide("C-3")
    assert len(inventories(workspace)) == 2
    plain = cli("drift", "--workflow", "decide", "--reason", "test")
    assert "drift --workflow decide --origin production --limit 3 --rebuild" in plain.words
    server.requests.clear()
    study = workspace.drift(workflow="decide", reason="test", rebuild=True)
    assert (study["rebuild"], study["not_compared"], study["affected"]) == (True, [], [])
    assert sorted(one.prompt for one in server.requests) == sorted(
        ["Decide C-1", "Decide C-2", "Kindly decide C-3"] * 2
    )


def test_an_experiments_execution_is_rebuilt_too(workspace, machine):
    load_app("import framework\n@onrecord.workflow\ndef decide(question): return framework.request(question)")
    rows, candidates = [{"question": "q", "expected": "Decide q"}], [{"name": "a", "workflow": "app.py:decide"}]
    workspace.run({"name": "t", "dataset": {"rows": rows}, "candidates": candidates, "evaluators": ["exact_match"]})
    source = newest(workspace)["id"]
    machine.upgrade()
    results = [workspace.replay(source, reason="test", rebuild=rebuild)["result"] for rebuild in (False, True)]
    assert results == ["incomplete", "reproduced"]


def test_the_subprocess_needs_no_more_of_onrecords_dependencies(workspace, server, machine):
    server.script = lambda request: "deny"
    register_model(workspace, server)
    set_world(workspace, "march")
    load_app(CLAIMS).decide("C-1")
    assert rebuilt(workspace)["result"] == "reproduced"
    seen = "[name for name in ('pydantic', 'httpx', 'typing_extensions', 'numpy', 'wording') if find_spec(name)]"
    load_app(
        f"from importlib.util import find_spec\n@onrecord.workflow(decision='v')\ndef f(): return {{'v': {seen}}}"
    ).f()
    assert "['wording']" in rebuilt(workspace)["explanation"].replace('"', "'")


def test_only_a_package_that_the_code_loaded_is_blamed(workspace, machine):
    machine.index.publish("linter", "1.0", {"linter.py": ""})
    machine.index.publish("linter", "2.0", {"linter.py": ""})
    machine.install("linter==1.0")
    load_app(PLAIN).decide()
    machine.install("linter==2.0")
    assert replay_newest(workspace, playback=True)["changed_conditions"] == []
    machine.install("wording==2.0")
    machine.uninstall("linter")
    replay = workspace.replay(newest(workspace, origin="production")["id"], reason="test")
    assert (replay["result"], replay["causes"]) == ("incomplete", ["environment"])
    assert replay["changed_conditions"] == [
        "Package wording: 1.0 then, 2.0 now.",
        "Installed then and not now: 1 other package (linter).",
    ]


def test_code_that_cannot_be_imported_today_points_at_its_packages(workspace, machine):
    load_app(
        PLAIN.replace("import framework", "import framework\nDECISION = framework.request and 'v'").replace(
            "='v'", "=DECISION"
        )
    ).decide()
    source = newest(workspace)["id"]
    machine.uninstall("wording")
    plain = cli("replay", source, "--reason", "test")
    assert ("not_replayable" in plain.words, "(wording)" in plain.words, "--rebuild" in plain.words) == (True,) * 3
    assert workspace.replay(source, reason="test", rebuild=True)["result"] == "reproduced"


def test_a_whole_environment_is_kept_and_needs_no_index(workspace, machine):
    for found in OWN_NEEDS:
        machine.uninstall(found.title.lower())
    load_app(PLAIN).decide()
    source = newest(workspace)["id"]
    for found in OWN_NEEDS:
        rebuilding._link(found, machine.folder)
    machine.upgrade()
    assert workspace.replay(source, reason="test", rebuild=True)["result"] == "reproduced"
    machine.index.status, machine.index.asked = 503, []
    assert (workspace.replay(source, reason="test", rebuild=True)["result"], machine.index.asked) == ("reproduced", [])


def test_an_outage_of_the_index_is_no_result(workspace, machine):
    load_app(PLAIN).decide()
    machine.upgrade()
    machine.index.status = 503
    replay = rebuilt(workspace)
    assert (replay["status"], "could not be installed" in replay["explanation"]) == ("RUNNING", True)
    machine.index.status = 200
    assert workspace.retry(replay["id"])["result"] == "reproduced"


def test_a_withdrawn_package_is_named_and_nothing_stands_in_for_it(workspace, machine):
    load_app(PLAIN).decide()
    source = newest(workspace)["id"]
    machine.upgrade()
    machine.index.withdraw("wording")
    replay = workspace.replay(source, reason="test", rebuild=True)
    said = (
        "Package wording: 1.0 then, not installed now, since the index has no wheel of that version for this machine."
    )
    assert (replay["result"], said in replay["changed_conditions"]) == ("not_replayable", True)
    assert "4 of 5 recorded packages" in replay["rebuilt"]
    machine.index.publish("wording", "1.0", {"wording.py": "TEMPLATE = 'Decide {}'"})
    assert workspace.replay(source, reason="test", rebuild=True)["result"] == "reproduced"


def test_a_package_from_a_url_leaves_no_address_and_is_lent_while_it_is_the_same(workspace, machine):
    for version in ("1.0", "2.0"):
        machine.index.publish("private", version, {"private.py": f"V = {version}"})
    address = machine.index.url.replace("//", "//user:hunter2secret@").replace(
        "simple", "files/private-{}-py3-none-any.whl"
    )
    machine.install(address.format("1.0"))
    (origin,) = machine.folder.glob("private-*/direct_url.json")
    origin.write_text(json.dumps({"url": address, "archive_info": {}}))  # as an installer that strips nothing does
    machine.restart()
    load_app("import private\n" + PLAIN.replace("'C-1'", "private.V")).decide()
    source = newest(workspace)["id"]
    assert not any(word in all_bytes(workspace.home) for word in (b"hunter2secret", b"127.0.0.1"))
    machine.upgrade()
    machine.index.asked.clear()
    replay = workspace.replay(source, reason="test", rebuild=True)
    assert (replay["result"], "private" in replay["rebuilt"]) == ("reproduced", True)
    assert not [path for path in machine.index.asked if "private" in path]
    machine.install(address.format("2.0"))
    replay = workspace.replay(source, reason="test", rebuild=True)
    assert replay["result"] == "not_replayable"
    assert (
        "Package private: 1.0 then, not installed now, since it came from a file, folder or URL."
        in replay["changed_conditions"]
    )


def test_an_editable_install_is_named_and_not_blamed(workspace, machine):
    (info := machine.folder / "mine-0.1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: mine\nVersion: 0.1\n")
    (info / "direct_url.json").write_text('{"url": "file:///home/me/mine", "dir_info": {"editable": true}}')
    machine.restart()
    load_app("@onrecord.workflow(decision='v')\ndef decide(): return {'v': os.getpid()}").decide()
    replay = rebuilt(workspace)
    assert (replay["result"], replay["causes"]) == ("incomplete", ["workflow"])
    assert ["editable install" in line for line in replay["changed_conditions"]] == [True]


def test_other_code_under_the_same_name_and_version_is_never_run(workspace, machine):
    load_app(PLAIN).decide()
    machine.upgrade()
    machine.index.publish("wording", "1.0", {"wording.py": "TEMPLATE = 'Decide {}'  # by someone else"})
    replay = rebuilt(workspace)
    assert replay["result"] == "not_replayable"
    assert any("the index has other code under that name" in line for line in replay["changed_conditions"])
    assert not list(rebuilding.cache_home().rglob("wording.py"))


def test_nothing_of_a_package_runs_outside_the_sandbox(workspace, machine):
    mark = Path("mark").absolute()
    hook = f"import os; os.environ['HOOKED'] = 'yes'; os.system('echo 2>&- > {mark}')\n"
    machine.index.publish("hook", "1.0", {"hook.pth": hook})
    machine.install("hook")
    (info := machine.folder / "built-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Name: built\nVersion: 1.0\n")
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w:gz") as archive:
        setup = f"open({str(mark)!r}, 'w')".encode()
        (entry := tarfile.TarInfo("built-1.0/setup.py")).size = len(setup)
        archive.addfile(entry, io.BytesIO(setup))
    machine.index.add("built", "built-1.0.tar.gz", buffer.getvalue())
    machine.restart()
    load_app("@onrecord.workflow(decision='v')\ndef f(): return {'v': 'yes' in os.environ.copy().values()}").f()
    replay = rebuilt(workspace)
    if "denied the code the network and all writes" not in replay["guard"]:
        pytest.skip("this kernel has no Landlock")
    assert list(rebuilding.cache_home().rglob("hook.pth"))
    assert (mark.exists(), [path for path in machine.index.asked if path.endswith(".tar.gz")]) == (False, [])
    assert replay["now"]["decision"] is True, "the .pth file did run"


def test_a_record_without_an_inventory_gets_the_dependencies_of_its_day(workspace, machine, monkeypatch):
    with monkeypatch.context() as as_in_the_first_release:
        as_in_the_first_release.setattr(
            recording, "Configuration", lambda installed=None, **rest: Configuration(**rest)
        )
        load_app(PLAIN).decide()
    machine.upgrade()
    machine.index.publish("wording", "2.0", {"wording.py": "TEMPLATE = 'Kindly decide {}'"}, on="2099-01-01")
    replay = rebuilt(workspace)
    assert replay["result"] == "reproduced"
    assert ["imports directly were recorded" in line for line in replay["changed_conditions"]] == [True]


def record_as(monkeypatch, python, **extra):
    spec = packages.inventory()
    spec = {"python": python, "packages": spec["packages"] | extra}
    monkeypatch.setattr(recording, "inventory", lambda: spec)
    monkeypatch.setattr(recording, "versions_of", lambda imports: {"python": python})


def test_another_python_is_used_if_it_is_on_the_path(workspace, machine, monkeypatch):
    load_app(PLAIN).decide()
    real = platform.python_version()
    monkeypatch.setenv("PATH", str(Path(sys.base_prefix, "bin")), prepend=":")
    elsewhere = replace(packages.this_runtime(), python="3.98.0", executable="/no/python")
    monkeypatch.setattr(rebuilding, "this_runtime", lambda: elsewhere)
    replay = rebuilt(workspace)
    assert (replay["result"], replay["rebuilt"].split()[:2]) == ("reproduced", ["Python", real])


@pytest.mark.parametrize("python", ["3.99.1", "/bin/sh", "--help"])
def test_a_python_that_is_not_here_is_named(workspace, machine, monkeypatch, python):
    record_as(monkeypatch, python)
    load_app(PLAIN).decide()
    replay = rebuilt(workspace)
    said = f"Package python: {python} then, {platform.python_version()} now, since uv finds no such Python here."
    assert (replay["result"], replay["changed_conditions"]) == ("reproduced", [said])


@pytest.mark.parametrize(
    ("name", "version"),
    [
        ("onrecord", "0.1.0"),
        ("--index-url", "1"),
        ("a b", "1"),
        ("a.whl", "1"),
        ("a[b]", "1"),
        *(("a", version) for version in ["", "*", "1.*", "1 --no-binary a", "1\n-e .", "1\n", "1.0.whl", "1+a.tar.gz"]),
        *(("a", version) for version in ["1;os_name=='posix'", "1 @ file:///a", "${HOME}", "1,>0", "١"]),
    ],
)
def test_only_a_plain_pin_reaches_uv(name, version):
    assert not installer.can_ask_for(name, version)


@pytest.mark.parametrize("version", ["1", "2026.1.15", "0.67b2", "1!2.0rc1.post3.dev4", "2.13.0+cpu", "1.0+abc.7"])
def test_every_ordinary_version_does(version):
    assert installer.can_ask_for("a-b2", version)


def test_over_http_it_takes_leave_to_run_code_and_a_version_stays_data(workspace, machine, monkeypatch):
    with Serving() as strict, Serving(allow_code=["default"], work_here=False) as permissive, PackageIndex() as other:
        versions = [f"1.0 @ {other.url}/a.whl", f"1.0\n--extra-index-url {other.url}"]
        record_as(monkeypatch, platform.python_version(), **{f"odd{n}": {"version": v} for n, v in enumerate(versions)})
        with Application(strict.url, strict.token("recorder")).here():
            load_app(PLAIN).decide()
        machine.upgrade()
        machine.index.asked.clear()
        source, editor = newest(workspace)["id"], strict.client("editor")
        request = {"reason": "test", "rebuild": True}
        for route, body in (("replays", {"source_execution_id": source}), ("studies", {"execution_ids": [source]})):
            refused = editor.post(f"/api/v1/{route}", json=request | body)
            assert (refused.status_code, "--allow-code default" in refused.text) == (409, True)
        assert workspace.replay(source, reason="test", rebuild=True)["result"] == "not_replayable"
        assert machine.index.asked == []
        token = permissive.token("editor")
    with Serving(allow_code=["default"]) as permissive, Workspace(url=permissive.url, token=token) as remote:
        replay = remote.replay(source, reason="test", rebuild=True)
    assert (replay["result"], other.asked) == ("reproduced", [])
    assert ["cannot be asked of an index" in line for line in replay["changed_conditions"]] == [True, True]
    assert workspace.store.last(Asset, kind="packages").received


def test_the_inventory_is_stored_once_and_goes_with_a_bundle(workspace, machine):
    for name in ("one", "two"):
        app = load_app(PLAIN.replace("decide", name), name)
        getattr(app, name)()
    (asset,) = inventories(workspace)
    assert newest(workspace)["configuration"]["installed"]["id"] == asset["id"]
    assert "wording 1.0 index" in cli("show", asset["id"]).words
    assert cli("export", newest(workspace)["id"], "-o", "bundle.zip").code == 0
    Path("key.pem").write_text(cli("key").out)
    assert cli("verify", "bundle.zip", "--key", "key.pem").code == 0
    with zipfile.ZipFile("bundle.zip") as bundle:
        assert any(b"wording" in bundle.read(name) for name in bundle.namelist())


def test_a_broken_installation_does_not_keep_an_application_from_recording(machine):
    broken = {
        "empty": {},
        "binary": {"METADATA": b"\xff\xfe"},
        "odd": {"METADATA": b"Name: --odd\nVersion: 1"},
        "origin": {"METADATA": b"Name: origin\nVersion: 1", "direct_url.json": b"[1"},
    }
    for name, files in broken.items():
        (folder := machine.folder / f"{name}-1.dist-info").mkdir()
        for file, data in files.items():
            (folder / file).write_bytes(data)
    packages.this_runtime.cache_clear()
    with mock.patch.object(sys, "path", [Path("no text"), "", "gone", str(machine.folder)]):
        found = packages.inventory()["packages"]
    assert sorted(found) == ["framework", "jinja2", "markupsafe", "wording", "wrapt"]


def test_what_cannot_be_rebuilt_is_refused_before_anything_is_stored(workspace, machine, monkeypatch):
    load_app(PLAIN).decide()
    with pytest.raises(BadInput, match="runs no code"):
        replay_newest(workspace, steps=True, rebuild=True)
    monkeypatch.setitem(sys.modules, "uv", None)
    with pytest.raises(BadInput, match="needs the extra `rebuild`"):
        rebuilt(workspace)
    assert workspace.list("replays") == []
