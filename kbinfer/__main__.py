"""`python -m kbinfer`."""

from kbinfer.cli import main

main()
