import ast
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
ABOVE_THE_MODEL = {"workbench", "panel", "bokeh", "holoviews", "geoviews", "hvplot", "matplotlib", "cartopy"}


def imported_by(folder):
    names = set()
    for path in (ROOT / folder).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                names |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                names.add(node.module)
    return names


def loaded_by(code):
    script = f"import sys, atexit\natexit.register(lambda: print(*sys.modules))\n{code}"
    result = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True, cwd=ROOT
    )
    return set(result.stdout.splitlines()[-1].split())


def test_the_model_package_knows_nothing_of_pictures():
    assert "torch" in imported_by("npm")
    assert not {name.split(".")[0] for name in imported_by("npm")} & ABOVE_THE_MODEL


def test_networks_need_nothing_of_the_package_but_its_plumbing():
    ours = {name for name in imported_by("npm/networks") if name.startswith("npm.")}
    assert {name.split(".")[1] for name in ours} == {"networks", "support"}


def test_help_imports_neither_torch_nor_xarray():
    loaded = loaded_by("sys.argv = ['nowcast', '--help']\nfrom workbench.cli import main\nmain()")
    assert "typer" in loaded and not loaded & {"torch", "xarray"}


def test_the_gpu_script_needs_no_more_than_torch_lightning_and_numpy():
    loaded = loaded_by("import runpy; runpy.run_path('benchmarks/gpu.py')")
    assert "npm.training.objectives" in loaded and not loaded & {
        "pydantic",
        "pyproj",
        "cv2",
        "xarray",
        "h5py",
    }
