"""Writes the fuzzers' first inputs, and the weights beside them, into the working folder."""

import json
import shutil
from pathlib import Path

import model_files
from model_files import FIXTURES

for name in ("corpus/model", "corpus/config"):
    Path(name).mkdir(parents=True, exist_ok=True)

for fixture in FIXTURES.glob("*.safetensors"):
    shutil.copy(fixture, "corpus/model")
    for dtype in ("F16", "BF16"):
        header, data = model_files.header_and_data(*model_files.read(fixture), dtype)
        text = json.dumps(header, separators=(",", ":")).encode()
        Path("corpus/model", fixture.stem + dtype).write_bytes(text + b"\0" + data)

# For the last of a folder's JSON files.
RARER_KEYS = {
    "timm": {"label_names": {"1": "a"}, "label_descriptions": {"a": "b"}}
    | {"problem_type": "regression", "model_type": "timm_wrapper"},
    "transformers": {"size": {"shortest_edge": 5}, "do_center_crop": True, "crop_size": [4, 4]}
    | {"resample": 3, "rescale_factor": 0.5, "do_normalize": False},
}
for layout, rarer in RARER_KEYS.items():
    shutil.copytree(FIXTURES / layout, layout, dirs_exist_ok=True)
    *first, last = (json.loads(path.read_text()) for path in sorted(Path(layout).glob("*.json")))
    for labels, keys in (("", {}), ((FIXTURES / "labels.txt").read_text(), rarer)):
        texts = [*map(json.dumps, [*first, last | keys]), ""][:2]
        Path("corpus/config", f"{layout}{len(keys)}").write_text("\0".join([*texts, labels]))

timm = json.loads((FIXTURES / "timm" / "config.json").read_text())
timm["model_args"] |= {
    "dynamic_img_size": True,
    "dynamic_img_pad": True,
    "img_size": timm["pretrained_cfg"]["input_size"][1:],
}
timm["model_args"] |= {"global_pool": "avgmax", "fc_norm": False, "reg_tokens": 0, "in_chans": 3}
timm["pretrained_cfg"] |= {"input_size": [3, 9, 14], "crop_mode": "border"}
Path("corpus/config/dynamic").write_text(json.dumps(timm))
