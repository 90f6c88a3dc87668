"""In the released client's environment, `python -m outrider_server` becomes today's command, in its own environment."""

import os
import sys

python = os.environ["TODAYS_PYTHON"]
os.execv(python, [python, "-P", "-m", "outrider_server", *sys.argv[1:]])
