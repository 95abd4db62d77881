import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BIN = Path(os.environ.get("EXTATTN_BUILD", ROOT / "build" / "release")) / "bin"
CAT = ROOT / "examples" / "cat.png"
DEFAULT_MODEL = ROOT / "models" / "imagenet.safetensors"
CIFAR_MODEL = ROOT / "models" / "cifar10.safetensors"
SHARED_IMAGES = ROOT.parent / "shared" / "images"
