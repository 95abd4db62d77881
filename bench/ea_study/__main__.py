import sys

from peers.runner import keep_freed_memory

from .command import main

keep_freed_memory()
main(sys.argv[1:])
