from .rerun import Retrained as Retrained
from .rerun import retrain as retrain
from .results import Results as Results
from .results import read as read
from .run import paper as paper
from .run import sweep as sweep
