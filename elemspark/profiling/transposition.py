"""Whether a table seems to have its variables in the rows. Either reading is possible, so it is only told."""

from __future__ import annotations

import re

import numpy as np

from elemspark.plan.decision import ROW_ORDER
from elemspark.profiling import thresholds
from elemspark.profiling.columnwise import spaced
from elemspark.profiling.preview import Preview
from elemspark.table.time_text import period_start
from elemspark.util.notices import Notice, notice_on

_OF_VARIABLES = re.compile(
    r"(?i)(gene|probe|transcript|protein|otu|taxon|variable|feature|metric|indicator|series|id_ref)s?"
    r"([_ .].*|id|name)?"
)
_OF_ROWS = re.compile(
    r"(?i)(sample|subject|patient|gsm|srr|tcga|rep|replicate)[-_ .]?\d.*|[12]\d{3}([-/]\d\d?){0,2}"
)
_MOSTLY = 0.9


def notices(preview: Preview, first: str) -> list[Notice]:
    """`first` is the table's first column, which would name the variables."""
    names = preview.numeric
    if first not in preview.labels or first in preview.plan.named or len(names) < thresholds.LEAST_TRANSPOSED:
        return []
    are_names = len(preview.labels[first].levels) >= _MOSTLY * len(preview) and not preview.times(first)
    if not are_names or preview.plan.time not in (None, ROW_ORDER) or len(preview.labels) > len(names) / 2:
        return []
    names = spaced(names, thresholds.MOST_PROBES)
    are_rows = np.mean([bool(_OF_ROWS.fullmatch(name) or period_start(name)) for name in names]) >= _MOSTLY
    is_likely = are_rows or _OF_VARIABLES.fullmatch(first) or _rows_have_units(preview, names)
    return notice_on("looks_transposed", [first] * bool(is_likely))


def _rows_have_units(preview: Preview, names: list[str]) -> bool:
    """Whether each row has a size of its own, by orders of magnitude, while the columns are all alike."""
    sizes = np.abs(preview.matrix(names))
    seen = np.isfinite(sizes) & (sizes > 0)
    logs = np.ma.log10(np.ma.masked_array(sizes, ~seen))
    by_row, by_column = logs.mean(axis=0).std(), logs.mean(axis=1).std()
    return bool(
        seen.any() and by_row > thresholds.ROW_DECADES > 10 * by_column and by_row > _MOSTLY * logs.std()
    )
