"""Enough of MATLAB's grammar to read a genFunction file. Nothing here gives it meaning.

An expression is a tree of plain values: a name is a str, a number a float, numbers in brackets a
`Matrix`, and anything else a tuple of an operator and its operands. `f(a, b)` is
("()", "f", "a", "b"), `c{i}` is ("{}", "c", "i"), `[a; b]` is ("[", "a", "b") and `{a}` is
("{", "a"). What cannot be parsed is None, which matters only if the network depends on it.
"""

import dataclasses
import itertools
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

MAX_TOKENS = 200_000  # a matrix of numbers is one

_LONGEST_STATEMENT = 1_000  # tokens
_JOINED = "\v"  # stands for a line break within a statement, so that lines can still be counted
_ASIDE = re.compile(
    r"""%[^\n]*+|\.\.\.[^\n]*+\n|(?<![\w)\]}.'])'(?:[^'\n]|'')*+'|"[^"\n]*+\"""", re.ASCII
)
_BLOCK_COMMENT = re.compile(r"^[ \t]*+%([{}])[ \t]*+$", re.MULTILINE)
_TOKEN = re.compile(
    r"\[[-+.,;\d\seENaInf]*+\]"
    r"|(?:\d++(?:\.(?![*/^'])\d*+)?|\.\d++)(?:[eE][-+]?\d++)?"
    r"|@?[A-Za-z]\w*+(?:\.[A-Za-z]\w*+)*+"
    r"|\.[*/^']|[=~<>]=|&&|\|\||[\n\v]|\S",
    re.ASCII,
)
_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_BINDING = {
    **dict.fromkeys(["||", "&&", "|", "&"], 1),
    **dict.fromkeys(["==", "~=", "<", ">", "<=", ">="], 2),
    ":": 3,
    **dict.fromkeys(["+", "-"], 4),
    **dict.fromkeys(["*", "/", ".*", "./"], 5),
    **dict.fromkeys(["^", ".^"], 7),
}
_UNARY = 6
_OPENERS = ("if", "while", "switch", "try", "for", "parfor")
_BRANCHES = ("elseif", "case", "else", "otherwise", "catch")
_ENDS = ("end", "endif", "endfor", "endwhile", "endswitch", "endfunction")
_UNFOLLOWABLE = ("return", "break", "continue", "eval", "evalc", "load", "run")

Tree = Any


@dataclasses.dataclass(frozen=True, eq=False)
class Matrix:
    values: np.ndarray


class Assignment(NamedTuple):
    line: int
    name: str  # of the variable that changes
    target: Tree
    value: Tree
    conditional: bool  # it is in an `if`, or in any loop but the one over time


@dataclasses.dataclass
class Function:
    """A function, or with no name the statements before the first one."""

    name: str = ""
    arguments: list[str] = dataclasses.field(default_factory=list)
    results: list[str] = dataclasses.field(default_factory=list)
    body: list[Assignment] = dataclasses.field(default_factory=list)
    detour: int | None = None  # the line of a statement after which its values cannot be known


def parse(text: str) -> list[Function]:
    """The functions of a file, whose lines end in \\n."""
    functions = [Function()]
    blocks: list[bool] = []  # for each open block, whether it is the time loop
    for line, tokens in _statements(text):
        function = functions[-1]
        if tokens[0] == "function":
            functions.append(_signature(tokens[1:]))
            blocks = []
            continue
        if tokens[0] in _ENDS:
            del blocks[-1:]
            continue
        if tokens[0] in _OPENERS + _BRANCHES:
            blocks += [tokens[:2] == ["for", "ts"]] * (tokens[0] in _OPENERS)
            tokens = _after_condition(tokens, function, line)
        conditional = not all(blocks)
        if "=" in tokens:
            function.body += _assignments(line, tokens, conditional)
        elif tokens and tokens[0] in _UNFOLLOWABLE and (conditional or tokens[0] != "return"):
            function.detour = function.detour or line
        elif tokens == ["return"]:
            functions.append(Function())  # what follows is never reached
    return functions


def _statements(text: str) -> Iterator[tuple[int, list[str]]]:
    """The tokens of each statement, with the line on which it starts."""
    text = _ASIDE.sub(_blank, _without_block_comments(text.replace(_JOINED, " ")))
    tokens: list[str] = []
    line, start, depth = 1, 1, 0
    for count, found in enumerate(_TOKEN.finditer(text + "\n")):
        if count > MAX_TOKENS:
            raise ValueError(f"it is far longer than a network needs: over {MAX_TOKENS:,} symbols")
        token = found[0]
        start = start if tokens else line
        line += token.count("\n") + token.count(_JOINED)
        depth = max(depth + (token in _CLOSERS) - (token in _CLOSERS.values()), 0)
        if token in ("\n", ";", ",") and not depth:
            if tokens:
                yield start, tokens
            tokens = []
        elif token != _JOINED:
            tokens.append(token)
    if depth:
        raise ValueError(f"a bracket on line {start} is never closed; the file may be cut short")


def _blank(aside: re.Match[str]) -> str:
    return {"%": "", ".": _JOINED}.get(aside[0][0], '"')


def _without_block_comments(text: str) -> str:
    kept, depth, start = [], 0, 0
    for mark in _BLOCK_COMMENT.finditer(text):
        passed = text[start : mark.start()]
        kept.append("\n" * passed.count("\n") if depth else passed)
        depth, start = max(depth + (1 if mark[1] == "{" else -1), 0), mark.end()
    return "".join(kept) + ("" if depth else text[start:])


def _signature(tokens: list[str]) -> Function:
    split = tokens.index("=") + 1 if "=" in tokens else 0
    # Results such as [a] look like a matrix of numbers, and so arrive as one token.
    results = re.findall(r"\w+", " ".join(tokens[:split]))
    name, *arguments = re.findall(r"\w+|~", " ".join(tokens[split:])) or ["?"]
    return Function(name, arguments, results)


def _after_condition(tokens: list[str], function: Function, line: int) -> list[str]:
    """The statement that follows `if ...`, `for ...` or `else` with no comma between."""
    keyword, *rest = tokens
    if keyword in ("else", "otherwise", "try", "catch"):
        return rest
    if keyword in ("for", "parfor") and "=" in rest:
        rest = rest[rest.index("=") + 1 :]
    tree, remainder = _leading_expression(rest)
    if tree is None and "=" in rest:
        function.detour = function.detour or line
    return remainder


def _assignments(line: int, tokens: list[str], conditional: bool) -> list[Assignment]:
    left, right = tokens[: tokens.index("=")], tokens[tokens.index("=") + 1 :]
    names = re.findall(r"[A-Za-z][\w.]*", " ".join(left))
    if left and left[0].startswith("["):  # several results at once, none of which can be known
        return [Assignment(line, name, None, None, conditional) for name in names]
    return [Assignment(line, name, _whole(left), _whole(right), conditional) for name in names[:1]]


def _whole(tokens: list[str]) -> Tree:
    tree, remainder = _leading_expression(tokens)
    return None if remainder else tree


def _leading_expression(tokens: list[str]) -> tuple[Tree, list[str]]:
    if len(tokens) > _LONGEST_STATEMENT:
        return None, []
    stack = ["", *reversed(tokens)]
    try:
        return _expression(stack), stack[:0:-1]
    except (ValueError, IndexError, RecursionError):
        return None, []


def _expression(stack: list[str], tightness: int = 0) -> Tree:
    """Take one expression off the stack, whose next token is its last."""
    tree: Tree
    if stack[-1] in ("-", "+", "~"):
        tree = (stack.pop(), _expression(stack, _UNARY))
    else:
        tree = _operand(stack)
    while _BINDING.get(stack[-1], 0) > tightness:
        operator = stack.pop()
        tree = (operator, tree, _expression(stack, _BINDING[operator]))
    return tree


def _operand(stack: list[str]) -> Tree:
    token = stack.pop()
    tree: Tree
    if token == "(":
        (tree,) = _items(stack, ")")
    elif token in _CLOSERS:
        tree = (token, *_items(stack, _CLOSERS[token]))
    elif token.startswith("["):
        tree = _matrix(token[1:-1])
    elif token in (":", '"') or re.match("@?[A-Za-z]", token):
        tree = token
        if stack[-1] in ("(", "{"):
            opener = stack.pop()
            tree = (opener + _CLOSERS[opener], token, *_items(stack, _CLOSERS[opener]))
    else:
        tree = float(token)
    while stack[-1] in ("'", ".'"):
        stack.pop()
        tree = ("'", tree)
    return tree


def _items(stack: list[str], closer: str) -> list[Tree]:
    items = []
    while stack[-1] != closer:
        if stack[-1] in (",", ";", "\n"):
            stack.pop()
        else:
            items.append(_expression(stack))
    stack.pop()
    return items


def _matrix(text: str) -> Tree:
    rows = [row for row in text.replace("\n", ";").replace(",", " ").split(";") if row.strip()]
    cells = [row.split() for row in rows]
    try:
        return Matrix(np.array(cells, dtype=float, ndmin=2))
    except ValueError:  # names spelt with the letters of numbers, as in [a; n], are still a list
        names = list(itertools.chain(*cells))
        if not all(map(str.isidentifier, names)):
            raise
        return ("[", *names)
