# The PyTorch modules.
install_python_packages test
install_python_packages train
install_python_packages onnx
pytest tests/python/pytorch
