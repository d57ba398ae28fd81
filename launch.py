"""Start or continue runs: `python launch.py -m extractor=ofenet,dummy seed=0,1,2`."""

import sys

from ofenet_exp.cli import main

if __name__ == "__main__":
    sys.exit(main(["launch", *sys.argv[1:]]))
