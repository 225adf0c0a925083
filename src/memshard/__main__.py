"""`python -m memshard` is the `memshard` command."""

import sys

from memshard.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
