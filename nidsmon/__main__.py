import sys

from nidsmon.cli import main

sys.exit(main())
