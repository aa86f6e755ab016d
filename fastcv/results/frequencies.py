"""How often each column was among those that a model selected."""

from collections.abc import Mapping, Sequence

from fastcv.data.schema import Schema
from fastcv.results.report import around
from fastcv.runtime.compile import Floats


def column_frequencies(
    coefs: Floats, names: Sequence[str], schema: Schema | None
) -> dict[str, float]:
    """From coefficients by split, and perhaps by target. A text column counts as one."""
    is_used = coefs.reshape(-1, len(names)) != 0
    if schema is None:
        shares = dict(zip(names, is_used.mean(axis=0).tolist(), strict=True))
    else:
        shares = {
            str(column): float(is_used[:, span].any(axis=1).mean())
            for column, span in schema.spans()
        }
        for product in range(len(schema.names), len(names)):
            shares[names[product]] = float(is_used[:, product].mean())
    return dict(sorted(shares.items(), key=lambda pair: -pair[1]))


def frequency_table(frequencies: Mapping[str, float] | None) -> list[list[str]]:
    """The columns that were ever chosen, for a report."""
    rows = [[name, f"{100 * share:.3g}%"] for name, share in (frequencies or {}).items() if share]
    return [["column", "chosen in splits"], *around(rows, 0)] if rows else []
