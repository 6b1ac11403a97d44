"""`python -m spinemetry`."""

import sys

from spinemetry.cli import main

sys.exit(main())
