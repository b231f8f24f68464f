from .languages import Recognisers as Recognisers
from .languages import learn_language as learn_language
from .sequences import elman as elman
from .sequences import unroll as unroll
