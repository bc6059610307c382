"""The `nidsmon` command."""

import sys


def main() -> int:
    """Imports write bytecode, so under sudo there are none until root is set aside."""
    writes_none, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    from nidsmon.privileges import set_root_aside

    set_root_aside()
    sys.dont_write_bytecode = writes_none
    from nidsmon import cli

    return cli.main()


if __name__ == "__main__":
    sys.exit(main())
