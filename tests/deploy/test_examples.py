import os
import re
import subprocess
import sys
from pathlib import Path

import onnx
import onnxruntime
import torch

from models_by_hand import ea_mlp
from paths import BIN, ROOT
from runtimes import assert_close, export, optimize


def test_both_models_run_in_all_three_runtimes():
    printed = subprocess.check_output(
        [sys.executable, ROOT / "examples/speed_up_a_model.py"],
        env=os.environ | {"PYTHONPATH": str(ROOT / "python")},
        text=True,
    )
    errors = re.findall(r"^Error in (?:PyTorch|ONNX Runtime|OpenVINO): (\S+)$", printed, re.M)
    assert len(errors) == 6
    assert max(map(float, errors)) < 1e-4
    assert printed.count("replaced: softmax_l1, 16 full heads, 64 slots, 2 layers folded in") == 14
    assert printed.count("replaced: softmax_l1, 64 slots, ") == 2


def test_a_cpp_program_runs_a_model_with_the_installed_library(tmp_path):
    model, x = ea_mlp()[:1].eval(), torch.ones(1, 9, 256)
    fast, _ = optimize(export(model, (x,), tmp_path / "model.onnx", is_dynamic=False))
    # Without its local function, only the library can run the node.
    stripped = onnx.load(fast)
    del stripped.functions[:]
    onnx.save(stripped, fast)

    subprocess.check_output(["cmake", "--install", BIN.parent, "--prefix", tmp_path])
    (library,) = tmp_path.glob("lib*/libextattn_onnx.so")
    (runtime,) = Path(onnxruntime.__file__).parent.glob("capi/libonnxruntime.so.*")
    example = BIN.parent / "lib/libexample_onnx_runtime.a"
    subprocess.check_call(["c++", example, runtime, "-o", tmp_path / "app"])
    printed = subprocess.check_output(
        [tmp_path / "app", library, fast], env={"LD_PRELOAD": runtime}, text=True
    )
    assert_close([*map(float, printed.split())], model(x).flatten()[:4])
