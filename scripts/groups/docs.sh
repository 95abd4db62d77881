# The docs' links, commands and snippets.
for each in test train onnx peers pretrained report tune browser; do install_python_packages $each; done
pytest tests/docs
