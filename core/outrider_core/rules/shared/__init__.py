"""What every handler uses: its `Call`, its outcomes, input checks, paging and the trace. It imports no subject."""

from outrider_core.rules.shared.call import Call
from outrider_core.rules.shared.outcomes import Invalid, Park, Refuse, over_limit, quoted, reason_name

__all__ = ["Call", "Invalid", "Park", "Refuse", "over_limit", "quoted", "reason_name"]
