# Real and random models beside the libraries that saved them. It downloads 740 MB once.
install_python_packages test
install_python_packages train
install_python_packages pretrained
pytest tests/pretrained
