"""Running a function once for all the inputs that take it down the same path.

The function is given stand-ins for its inputs. Each thing that it reads from one, or works out
from one, is noted as a step. A number or an array comes back as another stand-in, and stays open.
Whatever Python can branch on (a truth value, a string, a class, a number used as an index) comes
back as itself, and the path holds only for that outcome. For other inputs the steps are taken
again, which is far quicker than the function. If they all come out as before, the function would
have written the same thing, with other numbers in its gaps.

No key is written by hand, so none can be incomplete. A function that does to a stand-in what
cannot be noted is simply run afresh each time. It must depend on nothing but its inputs.
"""

from perfmodel.replay.stand_ins import Gap, StandIn, kept, replayed, settled
from perfmodel.replay.tree import Replay

__all__ = ["Gap", "Replay", "StandIn", "kept", "replayed", "settled"]
