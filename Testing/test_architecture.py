"""Data runs one way through the package, and what runs in Slicer needs only what Slicer ships."""

import ast
import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parent.parent / "spinemetry"
LAYERS = [
    {"cores", "errors", "intervals", "options", "progress", "result", "version"},
    {"imaging"},
    {"landmarks", "registration", "simulation"},
    {"localisation"},
    {"fractures", "endplates"},
    {"ct_model"},
    {"ct_stages"},
    {"studies"},
    {"screening", "measuring", "registering"},
    {"editing"},
    {"cases"},
    {"reports"},
    {"batch"},
    {"review", "validation"},
    {"scene", "training"},
    {"cli", "__init__"},
    {"__main__"},
]
DEPTH = {part: depth for depth, layer in enumerate(LAYERS) for part in layer}
IN_SLICER = {"numpy", "scipy", "SimpleITK", "pydicom", "PIL", "highdicom"}
EXTRAS = {
    "training/": {"sklearn", "matplotlib", "torch", "threadpoolctl"},
    "scene/": {"slicer", "qt", "ctk", "vtk"},
    "registration/files.py": {"matplotlib"},
    "batch/pacs/": {"pynetdicom"},
    "batch/cluster.py": {"distributed"},
    "result.py": {"pandas"},
    "cli/terminal.py": {"tqdm"},
    "review/": {"flask", "werkzeug", "waitress"},
}
FILES = sorted(path.relative_to(PACKAGE).as_posix() for path in PACKAGE.rglob("*.py"))


def imports_of(file):
    for node in ast.walk(ast.parse((PACKAGE / file).read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{file} has a relative import"
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


def test_imports_point_only_upstream():
    wrong = [
        f"{file} imports {name[1]}"
        for file in FILES
        for own in [file.split("/")[0].removesuffix(".py")]
        for name in imports_of(file)
        if name[0] == "spinemetry" and name[1:] and name[1] != own and DEPTH[name[1]] >= DEPTH[own]
    ]
    assert wrong == []


def test_no_modules_import_each_other():
    """Not even inside a function. An import that only names a type doesn't run, and doesn't count."""

    def used(file):
        tree = ast.parse((PACKAGE / file).read_text(encoding="utf-8"))
        tree.body = [node for node in tree.body if "if TYPE_CHECKING" not in ast.unparse(node)[:20]]
        for node in ast.walk(tree):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("spinemetry."):
                path = node.module.removeprefix("spinemetry.").replace(".", "/")
                yield from (f"{path}.py", *(f"{path}/{alias.name}.py" for alias in node.names))

    assert set(TopologicalSorter({file: set(used(file)) for file in FILES}).static_order()) >= set(FILES)


def test_packages_that_slicer_lacks_are_imported_only_where_they_belong():
    anywhere = {"spinemetry", *sys.stdlib_module_names, *IN_SLICER}
    wrong = [
        f"{file} imports {name[0]}"
        for file in FILES
        for name in imports_of(file)
        if name[0]
        not in anywhere.union(*(extras for start, extras in EXTRAS.items() if file.startswith(start)))
    ]
    assert wrong == []


@pytest.mark.parametrize(
    ("code", "unwanted"),
    [
        ("import spinemetry.cli as cli; cli.build_parser()", IN_SLICER),
        ("import spinemetry.batch.running, spinemetry.batch.tasks", IN_SLICER),
        ("import spinemetry.imaging.reading, spinemetry.imaging.masks", {"SimpleITK", "pydicom"}),
    ],
    ids=["help", "batch", "reading"],
)
def test_slow_libraries_load_only_when_needed(code, unwanted):
    command = [sys.executable, "-c", f"import sys; {code}; print(*sys.modules)"]
    assert not unwanted & set(subprocess.check_output(command, text=True, cwd=PACKAGE.parent).split())
