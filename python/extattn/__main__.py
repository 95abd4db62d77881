"""The Python tools. Each is imported only when chosen, since each has needs of its own."""

import argparse
import importlib
import os
import signal
import sys

# Each tool's module, and the pip extra that holds what it needs.
TOOLS = {
    "train": ("extattn.train.command", "train"),
    "convert": ("extattn.train.convert", "train"),
    "evaluate": ("extattn.train.evaluate", "train"),
    "optimize": ("extattn.onnx.command", "onnx"),
    "build-openvino": ("extattn.openvino", "openvino"),
    "report": ("extattn.report.command", "report"),
    "tune": ("extattn.tune.command", "tune"),
    "generate": ("extattn.generate.command", "generate"),
}


def main() -> None:
    parser = argparse.ArgumentParser("python -m extattn")
    parser.add_argument("tool", choices=TOOLS)
    parser.add_argument("arguments", nargs=argparse.REMAINDER, help="see TOOL --help")
    chosen = parser.parse_args()
    module, extra = TOOLS[chosen.tool]
    # So that a tool removes its unfinished files, as it does on Ctrl-C.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        status = importlib.import_module(module).main(chosen.arguments)
        print(end="", flush=True)
        sys.exit(status)
    except KeyboardInterrupt:
        sys.exit(130)
    except MemoryError:
        sys.exit(f"extattn {chosen.tool}: out of memory")
    except BrokenPipeError:
        # Python would flush it again as it exits, and complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(f"extattn {chosen.tool}: cannot write the output")
    except ModuleNotFoundError as error:
        package = (error.name or "extattn").partition(".")[0]
        if package == "extattn":
            raise
        sys.exit(f"extattn {chosen.tool} needs {package}: pip install 'extattn[{extra}]'")


# Worker processes import this module again.
if __name__ == "__main__":
    main()
