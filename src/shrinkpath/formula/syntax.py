"""R's spelling of an expression, turned into a Python syntax tree with R's precedence."""

import ast
import re
from collections.abc import Container

from shrinkpath.errors import DataError
from shrinkpath.formula.limits import MAX_NESTING, check_limit

QUOTED = r"""`[^`]*`|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'"""
_TOKEN = re.compile(
    rf"""(?P<quoted>{QUOTED})
    |(?P<attribute>(?<=[)\]`])(?:\.[^\W\d]\w*)+)
    |(?P<range>(?<![\w)\]\[])-?\d+:\d+(?!\]))
    |(?P<number>(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?L?)
    |(?P<name>(?:[^\W\d]|\.)[\w.]*)
    |(?P<operator>%in%|%/%|%%|&&?|\|\|?|!(?!=)|\^|\n)""",
    re.VERBOSE,
)
# `and`, `or` and `not` bind as loosely as R's &, | and ! do.
_OPERATORS = {"^": "**", "%in%": "@", "%/%": "//", "%%": "%", "!": " not ", "\n": " "}
_OPERATORS |= {"&": " and ", "&&": " and ", "|": " or ", "||": " or "}
_NAMED = re.compile(r"\s*_\d+_\s*=(?!=)")
_PYTHON_WORDS = {"and", "or", "not", "in", "if", "else"}


def split_formula(formula: str) -> tuple[str, str]:
    """The text to the left and to the right of `~`."""
    if not isinstance(formula, str):
        raise DataError(f"The formula must be a string such as 'y ~ x', not {type(formula).__name__}.")
    # `splines::ns(x)` is `ns(x)`, and `log (x)` is `log(x)`.
    tidy = rf"({QUOTED})|\b(?:splines|survival|stats|base)::|(?<=\w)\s+(?=\()"
    formula = re.sub(tidy, lambda match: match[1] or "", formula)
    depth, tildes = 0, []
    for match in re.finditer(rf"{QUOTED}|[~()\[\]{{}}]", formula):
        depth += (match[0] in "([{") - (match[0] in ")]}")
        check_limit(depth, MAX_NESTING, "levels of brackets", "The formula", "Compute part of it as a column.")
        if match[0] == "~" and depth == 0:
            tildes.append(match.start())
    if len(tildes) != 1 or not formula[tildes[0] + 1 :].strip():
        raise DataError(f"The formula {formula!r} must have the form 'response ~ terms', with one ~.")
    return formula[: tildes[0]].strip(), formula[tildes[0] + 1 :]


def _named_arguments_last(code: str) -> str:
    """R allows `log(base = 2, x)`, and matches it as `log(x, base = 2)`, which Python can parse."""
    open_lists: list[list[str]] = [[""]]  # the items so far within each open bracket
    for piece in re.findall(rf"""{QUOTED}|[^,()\[\]'"`]+|.""", code):
        items = open_lists[-1]
        if piece in ("(", "["):
            items[-1] += piece
            open_lists.append([""])
        elif piece in (")", "]") and len(open_lists) > 1:
            open_lists.pop()
            if items[-1].strip():  # a list that ends in a comma is Python's
                items.sort(key=lambda item: bool(_NAMED.match(item)))
            open_lists[-1][-1] += ",".join(items) + piece
        elif piece == ",":
            items.append("")
        else:
            items[-1] += piece
    return "".join(",".join(items) for items in open_lists)


class Source:
    """A parsed expression. Names in `tree` are stand-ins, so that a column can be spelt in any way."""

    def __init__(self, text: str, columns: Container[str]) -> None:
        self.text = text.strip()
        self._spellings: list[str] = []
        self._columns = columns
        self._respelt: set[str] = set()
        try:
            tree = ast.parse(_named_arguments_last(_TOKEN.sub(self._translate, self.text)).strip(), mode="eval").body
            self.tree: ast.expr = _TightenPercentOperators().visit(tree)
        except SyntaxError as error:
            raise DataError(
                f"Cannot read {self.text!r} in the formula: {error.msg}. An unusual name goes in `backticks`."
            ) from error

    def _translate(self, match: re.Match[str]) -> str:
        token, kind = match[0], match.lastgroup
        if kind == "name" and token in _PYTHON_WORDS and token not in self._columns:
            return token
        if kind == "name" or token.startswith("`"):
            return self._stand_in(token)
        if kind == "range":
            powers = ("^", "**")
            before, after = match.string[: match.start()], match.string[match.end() :]
            if before.rstrip().endswith(powers) or after.lstrip().startswith(powers):
                raise DataError(f"In {self.text}, ^ binds tighter than the : of {token}. Add brackets, or use seq().")
            return f"{self._stand_in('seq')}({token.replace(':', ',')})"
        if kind == "operator":
            self._respelt.add(token)
            return _OPERATORS[token]
        return token.removesuffix("L") if kind == "number" else token

    def _stand_in(self, spelling: str) -> str:
        self._spellings.append(spelling)
        return f" _{len(self._spellings) - 1}_"

    def spelling(self, stand_in: str) -> str:
        return self._spellings[int(stand_in.strip("_"))]

    def label(self, node: ast.expr) -> str:
        """A part of the expression with even spacing, so that two spellings make one term."""
        if isinstance(node, ast.Name):
            return self.spelling(node.id).strip("`")
        written = {f" {_OPERATORS[token].strip()} ": f" {token} " for token in sorted(self._respelt - {"\n", "!"})}
        written |= {"not ": "!"} if "!" in self._respelt else {}

        def restore(match: re.Match[str]) -> str:
            return self.spelling(match[1]) if match[1] else written.get(match[0], match[0])

        return re.sub(rf"{QUOTED}|\b(_\d+_)| (?:\*\*|@|//|%|and|or) |\bnot ", restore, ast.unparse(node))


class _TightenPercentOperators(ast.NodeTransformer):
    """In R, `a * b %% c` is `a * (b %% c)`."""

    def visit_BinOp(self, node: ast.BinOp) -> ast.BinOp:
        self.generic_visit(node)
        left = node.left
        if (
            isinstance(node.op, ast.Mod | ast.FloorDiv | ast.MatMult)
            and isinstance(left, ast.BinOp)
            and isinstance(left.op, ast.Mult | ast.Div)
            and left.col_offset == node.col_offset  # not in brackets
        ):
            left.right = ast.BinOp(left.right, node.op, node.right)
            return left
        return node
