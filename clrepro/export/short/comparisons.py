"""Writes the C function that compares values of one type within one kind of tolerance, and no more."""

from typing import NamedTuple

from clrepro.data.types import TYPES, ElementType
from clrepro.data.values import Tolerance
from clrepro.export.c_text import INDENT, braced

_MOST_PRINTED = 16


class Comparison(NamedTuple):
    scalar: str
    bounds: tuple[str, ...]  # the fields of a `Tolerance` that are given
    stored_lanes: int  # 1 unless lanes matter: for a 3-vector's padding, or to count elements as outliers
    is_padded: bool

    @staticmethod
    def of(element: ElementType, tolerance: Tolerance | None) -> "Comparison":
        given = tolerance or Tolerance()
        bounds = [name for name in ("abs", "rel", "ulp") if getattr(given, name) is not None]
        bounds += [name for name in ("each", "outliers") if getattr(given, name)]
        lanes = element.stored_lanes if element.lanes == 3 or given.outliers else 1
        return Comparison(element.scalar, tuple(bounds), lanes, element.lanes == 3)

    @property
    def name(self) -> str:
        lanes = 3 if self.is_padded else self.stored_lanes if self.stored_lanes > 1 else ""
        return "_".join([f"expect_{self.scalar}{lanes}", *self.bounds])

    def definition(self, name: str) -> list[str]:
        """Returns the function. As in a replay, any NaN equals any NaN, and the two zeros differ."""
        element, ctype, lanes = TYPES[self.scalar], f"cl_{self.scalar}", self.stored_lanes
        further = {
            "abs": "double absolute",
            "rel": "double relative",
            "ulp": "cl_ulong ulp",
            "each": f"const {ctype} *bounds",
            "outliers": "size_t outliers",
        }
        parameters = [f"const char *what, const {ctype} *got, const {ctype} *expected, size_t count"]
        parameters += [further[bound] for bound in self.bounds]
        if element.is_float:
            code = {"half": "%.5g", "float": "%.9g", "double": "%.17g"}[self.scalar]
            values = f"{self._value('expected')}, {self._value('got')}"
        else:
            is_signed = element.bounds[0] < 0
            code, cast = ("%d", "") if is_signed else ("%u", "")
            if element.size == 8:
                code, cast = ("%lld", "(long long)") if is_signed else ("%llu", "(unsigned long long)")
            values = f"{cast}expected[i], {cast}got[i]"
        index, position = ("[%zu]", "i") if lanes == 1 else ("[%zu].s%zx", f"i / {lanes}, i % {lanes}")
        report = f'fprintf(stderr, "%s{index}: expected {code}, got {code}\\n", what, {position}, {values});'
        differs = "i % 4 != 3 && " * self.is_padded + self._difference(element)
        # Below `outliers`, the unsigned difference is huge, so those that are allowed go unmentioned.
        is_printed = "wrong++" + " - outliers" * ("outliers" in self.bounds) + f" < {_MOST_PRINTED}"
        if lanes > 1:  # an element counts once, so its other lanes are passed over
            loop = braced(
                "for (size_t i = 0; i < count; i++)",
                braced(f"if ({differs})", [f"if ({is_printed}) {report}", f"i |= {lanes - 1};"]),
            )
        else:
            loop = [
                "for (size_t i = 0; i < count; i++)",
                f"{INDENT}if ({differs} && {is_printed})",
                2 * INDENT + report,
            ]
        too_many = "wrong > outliers" if "outliers" in self.bounds else "wrong"
        total = "count" + f" / {lanes}" * (lanes > 1)
        ending = f'if ({too_many}) FAIL("%zu of %zu values are wrong\\n", wrong, {total});'
        return braced(f"static void {name}({', '.join(parameters)})", ["size_t wrong = 0;", *loop, ending])

    def _value(self, array: str) -> str:
        return f"cl_half_to_float({array}[i])" if self.scalar == "half" else f"{array}[i]"

    def _difference(self, element: ElementType) -> str:
        """Returns the condition under which the values at `i` do not agree."""
        got, expected = self._value("got"), self._value("expected")
        if element.is_float:
            differs = f"memcmp(got + i, expected + i, {element.size}) && !(isnan({got}) && isnan({expected}))"
            gap, distance = (
                f"fabs((double){got} - {expected})",
                f"ulps(got + i, expected + i, {element.size})",
            )
        else:
            differs = "got[i] != expected[i]"
            gap = distance = (
                "(got[i] > expected[i] ? (cl_ulong)got[i] - expected[i] : (cl_ulong)expected[i] - got[i])"
            )
        tests = {
            "abs": f"{gap} <= absolute",
            "rel": f"{gap} <= relative * fabs((double){expected})",
            "ulp": f"{distance} <= ulp",
            "each": f"{gap} <= (double){self._value('bounds')}",
        }
        if within := " || ".join(tests[bound] for bound in self.bounds if bound in tests):
            finite = f"isfinite({got}) && isfinite({expected}) && " * element.is_float
            differs += f" && !({finite}({within}))"
        return differs
