from .one_run import Rerun as Rerun
from .one_run import rerun as rerun
from .results import Results as Results
from .results import read as read
from .run import paper as paper
from .run import sweep as sweep
