import os
import re
import subprocess
import sys

from paths import ROOT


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
