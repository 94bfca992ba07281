"""Run the command line as ``python -m skfair_sampling``."""

import sys

from skfair_sampling.cli import main

if __name__ == "__main__":
    sys.exit(main())
