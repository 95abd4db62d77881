import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BIN = Path(os.environ.get("EXTATTN_BUILD", ROOT / "build" / "release")) / "bin"
# The groups deploy and docs share it, so that OpenVINO's extension is compiled once.
SHARED_CACHE = BIN.parent / "cache"
CAT = ROOT / "examples" / "cat.png"
DEFAULT_MODEL = ROOT / "models" / "imagenet.safetensors"
CIFAR_MODEL = ROOT / "models" / "cifar10.safetensors"
SHARED_IMAGES = ROOT.parent / "shared" / "images"
