"""The extension as it is built and started, its self-tests, and the tutorials' console examples."""

import json
import os
import re
import subprocess
import sys
from importlib import import_module, metadata
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

import pytest
from harness.application import CHECKOUT, MODULES

HERE = Path(__file__).parent
SELF_TESTS = f"""
import importlib, pathlib, sys, slicer
for name in {MODULES}:
    getattr(importlib.import_module(name), name + "Test")().runTest()
print(sys.modules["spinemetry"].__file__, *sys.modules)
slicer.util.exit(0)
"""


def run_script(code, module_path, folder):
    (folder / "script.py").write_text(code)
    arguments = ["--additional-module-paths", module_path, "--python-script", folder / "script.py"]
    command = [sys.executable, "-m", "harness", *arguments]
    return subprocess.check_output(
        command, cwd=folder, env={**os.environ, "PYTHONPATH": str(HERE)}, text=True
    )


def test_the_environment_is_a_stock_slicers():
    for name, version in re.findall(r"(\S+)==(\S+)", (CHECKOUT / "scripts/slicer-versions.txt").read_text()):
        assert metadata.version(name) == version
    assert not any(map(find_spec, ("sklearn", "torch", "tqdm")))


def test_the_self_tests_pass_from_just_the_files_that_cmake_ships(tmp_path):
    configure = ["cmake", "-S", HERE / "harness/cmake", "-B", tmp_path / "build", f"-DEXTENSION={CHECKOUT}"]
    subprocess.run(configure, check=True, stdout=subprocess.DEVNULL)
    shipped = tmp_path / "build/modules"
    assert sorted(path.stem for path in shipped.glob("*.py")) == sorted(MODULES)
    assert sorted(path.stem for path in shipped.glob("Resources/Icons/*.png")) == sorted(MODULES)
    assert (shipped / "scripts/slicer_headless.py").exists()
    package, *imported = run_script(SELF_TESTS, shipped, tmp_path).split()
    assert Path(package).is_relative_to(shipped)
    assert not {"matplotlib", "spinemetry.training"} & set(imported)  # VTK's wheel brings what Slicer lacks


def test_a_module_of_a_checkout_finds_the_package_by_itself(tmp_path):
    code = "import slicer, FractureScreening, spinemetry; print(spinemetry.__file__); slicer.util.exit(0)"
    assert run_script(code, CHECKOUT / "FractureScreening", tmp_path).strip() == str(
        CHECKOUT / "spinemetry/__init__.py"
    )


@pytest.mark.parametrize("name", MODULES)
def test_each_module_describes_itself(name):
    about = SimpleNamespace()
    getattr(import_module(name), name)(about)
    assert about.title.replace(" ", "") == name
    assert "not a medical device" in about.acknowledgementText


def test_the_index_entry_and_cmake_name_the_same_repository_and_real_pictures():
    entry = json.loads((CHECKOUT / "Spinemetry.json").read_text())
    fields = dict(re.findall(r'set\(EXTENSION_(\w+) "(.*)"\)', (CHECKOUT / "CMakeLists.txt").read_text()))
    assert entry.keys() >= {"$schema", "category", "scm_url"}
    assert entry["scm_url"] == fields["HOMEPAGE"] + ".git"
    for url in (fields["ICONURL"], *fields["SCREENSHOTURLS"].split()):
        assert (CHECKOUT / url.partition(f"/{entry['scm_revision']}/")[2]).is_file()


@pytest.mark.parametrize(
    ("page", "written"),
    [
        ("vertebra-localisation", "outlines.mrk.json"),
        ("fracture-screening", "results/worklist.csv"),
        ("endplate-registration", "results/worklist.csv"),
    ],
)
def test_the_tutorials_console_examples_run(page, written, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    [code] = re.findall(r"```python\n(.*?)```", (CHECKOUT / f"docs/slicer-{page}.md").read_text(), re.DOTALL)
    exec(code, {})
    assert (tmp_path / written).is_file()
