"""Direct links first, and why each other link is not direct, in words."""

from __future__ import annotations

import pyarrow as pa
import pyarrow.compute as pc


def is_direct(links: pa.Table) -> pa.ChunkedArray:
    """A run that has no verdicts, as those of older formats have not, takes all its links for direct."""
    return links["direct"].fill_null(True)


def direct_first(links: pa.Table) -> pa.Table:
    """Otherwise in the same order."""
    return pa.concat_tables([links.filter(is_direct(links)), links.filter(pc.invert(is_direct(links)))])


def with_via_as_text(links: pa.Table) -> pa.Table:
    """For the formats that have no lists."""
    return links.set_column(links.column_names.index("via"), "via", pc.binary_join(links["via"], ", "))


def explanations(links: pa.Table) -> pa.ChunkedArray:
    """Such as "both act on wet"; null for a direct link."""
    return pc.binary_join_element_wise(links["reason"], with_via_as_text(links)["via"], " ")
