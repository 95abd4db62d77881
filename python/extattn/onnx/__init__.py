"""External Attention in ONNX Runtime. See docs/deploy.md."""

from pathlib import Path

__all__ = ["library_path"]


def library_path() -> str:
    """The library to give to `SessionOptions.register_custom_ops_library`."""
    path = Path(__file__).with_name("libextattn_onnx.so")
    if not path.is_file():
        raise FileNotFoundError(
            f"{path} is missing: extattn was built without ONNX Runtime's headers. "
            "Install it again where they can be downloaded"
        )
    return str(path)
