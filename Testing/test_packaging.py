import json
import os
import shutil
import subprocess
import sys
import zipfile

import pytest

from .helpers import CHECKOUT


def files_under(folder):
    paths = (path for path in folder.rglob("*") if path.is_file() and "__pycache__" not in path.parts)
    return {path.relative_to(folder).as_posix() for path in paths} - {"CMakeLists.txt"}


def test_the_wheel_holds_everything_and_its_demo_runs_offline_outside_the_checkout(tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    shutil.copytree(CHECKOUT, source, ignore=shutil.ignore_patterns(".*", "runs", "build", "*.egg-info"))
    subprocess.run([sys.executable, "-m", "build", "-wn", "-o", tmp_path, source], check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(site)
    assert files_under(site / "VesselSegLogic") == files_under(CHECKOUT / "VesselSegLogic")
    assert files_under(site / "vesselseg_training") == files_under(CHECKOUT / "training")
    assert not (site / "training").exists()

    code = """
import sys
sys.addaudithook(lambda event, _: event in ("socket.connect", "socket.getaddrinfo") and sys.exit(event))
import VesselSegLogic.cli, vesselseg_training.recipe
print(VesselSegLogic.__file__, vesselseg_training.recipe.load_recipe("cta").name)
sys.exit(VesselSegLogic.cli.main(["demo"]))
"""
    environment = os.environ | {"PYTHONPATH": str(site)}
    run = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert (run.returncode, run.stdout.startswith(str(site)), run.stdout.count("Dice")) == (0, True, 2), run.stderr


@pytest.mark.skipif(not shutil.which("cmake"), reason="CMake is not installed")
def test_cmake_hands_every_source_file_and_model_to_slicer(tmp_path):
    (tmp_path / "nothing.cmake").touch()
    (tmp_path / "SlicerConfig.cmake").write_text("""
foreach(name Slicer_USE_FILE Slicer_EXTENSION_GENERATE_CONFIG Slicer_EXTENSION_CPACK)
  set(${name} ${CMAKE_CURRENT_LIST_DIR}/nothing.cmake)
endforeach()
function(slicerMacroBuildScriptedModule)
  cmake_parse_arguments(MY "WITH_SUBDIR" "NAME" "SCRIPTS;RESOURCES" ${ARGN})
  file(WRITE ${CMAKE_BINARY_DIR}/${MY_NAME}.txt "${MY_SCRIPTS};${MY_RESOURCES}")
endfunction()
""")
    subprocess.run(["cmake", "-S", CHECKOUT, "-B", tmp_path / "build", f"-DSlicer_DIR={tmp_path}"], check=True)
    for name in ("VesselSegExtension", "VesselSegLogic"):
        assert set((tmp_path / "build" / f"{name}.txt").read_text().split(";")) == files_under(CHECKOUT / name)


def test_the_catalogue_entry_and_the_layout_are_what_slicer_expects():
    entry, cmake = json.loads((CHECKOUT / "VesselSeg.json").read_bytes()), (CHECKOUT / "CMakeLists.txt").read_text()
    assert "project(VesselSeg)" in cmake
    assert entry["scm_url"].removesuffix(".git") in cmake
    # Slicer loads each script in the module's folder as a module, and skips a folder that is a package.
    assert [path.name for path in (CHECKOUT / "VesselSegExtension").glob("*.py")] == ["VesselSegExtension.py"]
    assert all(path.stat().st_size < 3e6 for path in (CHECKOUT / "VesselSegLogic" / "weights").glob("*.pt"))
