"""Write a model as C, Python, MATLAB, ONNX, a workbook or an equation.

The result needs no jaxnet. It takes raw inputs in the order of the training table's
columns, gives raw outputs, lists both, and carries an example to check against.
"""

import argparse
from pathlib import Path

from jaxnet.files.atomic import write_atomically

EXAMPLES = """\
the suffix of OUT picks the format:
  .c     C99 that needs only math.h       .onnx  a graph with a free batch size
  .py    a function that needs NumPy      .xlsx  a workbook with live formulas
  .m     a MATLAB or Octave function      .md    the equation, with its weights

examples:
  jaxnet export run/model.npz model.xlsx
  jaxnet export run/model.npz strength.c --name concrete_strength
  jaxnet export nets.mat:results.net equation.md"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a model file, or MATLAB's .mat or .m")
    parser.add_argument("out", type=Path, metavar="OUT", help="the file to write")
    parser.add_argument("--name", help="of the function, in C or Python")
    parser.add_argument("--force", action="store_true", help="replace a different file at OUT")


def run(arguments: argparse.Namespace) -> None:
    from jaxnet.files import exports
    from jaxnet.files.load import file_of, load

    out = arguments.out
    content = exports.to_bytes(load(arguments.model), out, arguments.name)
    if out.exists() and out.samefile(file_of(arguments.model)):
        raise ValueError(f"the export would replace {out}, the model itself; choose another name")
    if out.exists() and out.read_bytes() != content and not arguments.force:
        raise ValueError(f"{out} holds something else; choose another name, or use --force")
    write_atomically({out: content})
    print(f"Wrote {out}")
