import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image

from paths import BIN, CAT, ROOT, SHARED_CACHE


@pytest.fixture(scope="session")
def home(tmp_path_factory):
    """With the library installed where install.md puts it."""
    folder = tmp_path_factory.mktemp("home")
    subprocess.check_output(["cmake", "--install", BIN.parent, "--prefix", folder / ".local"])
    return folder


def _add_photos(folder, source, count):
    folder.mkdir(parents=True)
    photo = Image.open(ROOT / "examples" / source).convert("RGB").resize((96, 64))
    for index in range(count):
        photo.rotate(5 * index).save(folder / f"{index}.jpg")


@pytest.fixture
def _readers_folder(home, tmp_path, monkeypatch):
    """Works in a new folder, with stand-ins for the files that a reader would have."""
    for name in ("bench", "examples", "models", "python"):
        (tmp_path / name).symlink_to(ROOT / name)
    (tmp_path / "run").symlink_to(home / ".local/bin/extattn")
    Image.open(CAT).convert("RGB").save(tmp_path / "photo.jpg")
    _add_photos(tmp_path / "photos", "coffee.jpg", 2)
    _add_photos(tmp_path / "animals/cat", "cat.png", 2)
    for name, source in {"daisy": "cat.png", "roses": "coffee.jpg", "tulips": "camera.jpg"}.items():
        _add_photos(tmp_path / "flowers" / name, source, 6)
    (tmp_path / "tuned").mkdir()
    shutil.copy(ROOT / "bench/results/tune-avx2.json", tmp_path / "tuned")

    programs = [home / ".local/bin", Path(sys.executable).parent, os.environ["PATH"]]
    monkeypatch.setenv("PATH", os.pathsep.join(map(str, programs)))
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("XDG_CACHE_HOME", str(SHARED_CACHE))
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "python"))
    monkeypatch.setenv("EXTATTN_GENERATORS_DIR", str(BIN))
    monkeypatch.chdir(tmp_path)
