# A user's own model: accelerate, optimize, and the plugins in ONNX Runtime and OpenVINO.
for each in test train onnx peers pretrained; do install_python_packages $each; done
pytest tests/deploy
