"""The Python tools. Each is imported only when chosen, since each has needs of its own."""

import argparse
import importlib

TOOLS = {"train": "extattn.train.command", "evaluate": "extattn.train.evaluate"}

parser = argparse.ArgumentParser("python -m extattn")
parser.add_argument("tool", choices=TOOLS)
parser.add_argument("arguments", nargs=argparse.REMAINDER, help="see TOOL --help")
chosen = parser.parse_args()
importlib.import_module(TOOLS[chosen.tool]).main(chosen.arguments)
