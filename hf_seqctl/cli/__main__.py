"""`python -m hf_seqctl.cli`, which is what `accelerate launch -m` needs."""

import sys

from . import main

sys.exit(main())
