"""`python -m jaxnet`."""

import sys

from jaxnet.cli.main import main

sys.exit(main())
