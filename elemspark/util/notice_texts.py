"""The text of every notice, by its code. docs/notices.md explains the causes."""

_OF_INPUT = {
    "empty_files": "{files:3} has 0 bytes, and gave no rows. If its upload failed, write it again.",
    "no_header": "The first row of {files:3} is data, so the columns are named _c0, _c1 and so on. "
    "--option header=false says so, and header=true takes that row for names.",
    "units_row": "The row of units or notes under the names in {files:3} was left out. If it is data, add "
    "--option headerRows=1.",
    "footer_rows": "The totals or notes at the end of {files:3} were left out.",
    "repeated_names": "Repeated names were numbered: {columns}.",
    "error_cells": "Cells with a spreadsheet's error, such as #DIV/0!, were taken as missing: "
    "{at_least}{n_cells:,} in {columns}.",
    "infinite_cells": "Infinite cells were taken as missing: {n_cells:,} in {columns}.",
    "looks_transposed": "The rows look like variables, named in {columns}, but the columns were taken for "
    "the variables. For the network of the rows, add --transpose.",
    "describes_variables": "Left out, as they describe the variables: {columns}.",
    "untidy": "The columns {columns} look like names and their values, but the others do not gather the "
    "lines into rows, so they were read as they are. For the network of the names, give --long "
    "ROW,VARIABLE,VALUE; where ROW is a time, also --time and --every.",
    "names_in_two_cases": "Names that differ between files in letter case alone were read as one: "
    "{spellings:|%r as %r}.",
    "text_as_numbers": "Text was read as numbers in {columns}; --categorical keeps it as text.",
    "numbers_and_words": "Column {columns} mixes numbers with {word!r}, so it was read as categories.",
    "na_as_missing": "NA was read as missing in text columns such as {columns}; --option nullValue= "
    "keeps it.",
    "general_reader": "The general reader was used, which is several times slower, as {reason}. "
    "--reader general silences this.",
}

# Each code is the status that its columns have in `nodes`.
LEFT_OUT = {
    "empty": "Left out, as they have no values: {columns}.",
    "constant": "Left out, as they are constant: {columns}.",
    "explained": "Left out, as they are fixed by their entity, the clock, their own past, their segment or "
    "the covariates: {columns}.",
    "sporadic": "Left out, as they are never seen in enough steps in a row (lower --lags, or give a longer "
    "--every): {columns}.",
    "rare": "Left out, as they vary only by values seen once: {columns}.",
    "identifier": "Left out, as they look like identifiers or free text (name them in --categorical or "
    "--numeric to use them): {columns}.",
    "too_many_levels": "Left out, as they have more than {limit:,} distinct values: {columns}.",
    "date": "Left out, as they are dates or times (name them in --categorical or --numeric to use them): "
    "{columns}.",
    "nested": "Left out, as they are nested, or arrays of varying length: {columns}.",
    "unsupported": "Left out, as they have a type that is neither a number nor a category: {columns}.",
    "one_sided": "Not compared, as they do not vary on both sides: {columns}.",
}

_OF_COLUMNS = {
    "pooled_levels": "The rarest levels were pooled (see --max-levels) in {columns}.",
    "single_levels": "Levels seen once were not modelled in {columns}.",
    "nearly_constant": "A few rows (rare values, or outliers: see --transform) carry most of the variation "
    "in {columns}.",
    "numbers_as_categories": "Text that is mostly numbers was taken as categories (see --numeric) in "
    "{columns}.",
    "beyond_knots": "Many values of {columns} lie outside the range for which the plan's normal scores were "
    "made, so their relations are bent and may leave weak false edges. Plan again from rows of the whole "
    "range, or give --transform none.",
    "missing_together": "The columns {columns} are missing in the same rows, and that alone joins them. If "
    "it means that they do not apply, use --missing pairwise.",
    "never_together": "These columns are never or hardly ever seen in one row, so they can have no edge: "
    "{pairs:6|%r and %r} ({n_pairs:,} in all). If one replaced the other, merge them where the table is "
    "made; or choose one period with --where.",
}

_OF_ROWS = {
    "matrix_as_rows": "The table is a symmetric matrix of {width:,} columns, such as a covariance or a "
    "correlation matrix. Its lines were taken as observations, so these edges mean nothing. Give the rows "
    "that it was computed from.",
    "missing_keys": "{n_rows:,} rows were left out, as they lack a value in {columns}. Fill those cells, or "
    "leave the rows out with --where.",
    "repeated_times": "{n_rows:,} rows repeat a time in {columns} that their series already has. Each was "
    "averaged with the other.",
    "uneven_times": "The times in {columns} are uneven: the step was taken to be {step}, and {share:.0%} of "
    "the intervals are no multiple of that. A lag then means different times in different rows, which can "
    "make false leads. Average the rows into equal steps with --every.",
    "mostly_gaps": "The step in {columns} is {step}, but {share:.0%} of the rows come after a gap and so "
    "have no past. To use them, make the steps longer with --every.",
}

_OF_GRAPH = {
    "one_column": "Only one column is usable, so there are no edges.",
    "duplicate": "Joined only to what determines it, as it is a copy of another, exactly or but for "
    "rounding: {sources:|%r (of %s)}. To have it take their edges instead, --exclude one of those.",
    "collinear": "Joined only to what determines it, as it is a function of others, exactly or but for "
    "rounding: {sources:|%r (of %s)}. To have it take their edges instead, --exclude one of those.",
    "search_capped": "The search for neighbours hit its cap for {columns}, so their edges may be incomplete, "
    "and some not direct. Lower --max-levels, raise --min-weight, or fit more rows.",
    "hub_as_factor": "The edges of {columns} reach most columns, so they cannot be told from a factor, and "
    "the weaker ones may be wrong. For the graph of the others, name such a column in --adjust.",
    "one_segment": "Every row has the same value of {columns}, {level!r}, so there are no segments to "
    "compare. Give --by another column, or leave it out.",
    "small_segments": "Too small for a network of their own, with fewer than {n_rows} rows' worth, are these "
    "values of {columns}: {levels}. They count in the pooled network only. Group them with others.",
    "not_scored": "The new rows raise no alarms, as the run before them cannot score them: {cause}. They are "
    "in this run, which will score the next ones.",
    "constant_on_one_side": "These are constant before or after, so they have a `nodes.change` but no edges: "
    "{columns}.",
    "changed_most": "The columns whose behaviour changed most are {columns:5}. Look for a cause there first; "
    "`nodes.change` has the sizes.",
}

_OF_ARROWS = {
    "arrows_misfit": "No arrow was drawn from the edges alone, as a linear model fits these rows badly: "
    "columns that it takes to be independent are {spread} times as far from that as chance allows. Such "
    "arrows are often wrong. To draw the directions that you know, give --known.",
    "arrows_cycles": "No arrow was drawn from the edges among {columns}, as no order of causes and effects "
    "explains them. Feedback or a hidden cause looks like that. To draw the directions that you know, give "
    "--known.",
    "arrows_open": "No edge has an arrow, as the rows fit either direction. Only two causes that meet in one "
    "effect can fix one. To draw the directions that you know, and what follows from them, give --known.",
    "known_opposed": "The rows speak against what you know, as they point this way: {pairs:5|%r to %r}. No "
    "such arrow was drawn. Check those lines; or a hidden cause may mislead the rows.",
    "known_unlinked": "These known arrows were not drawn, as the rows show no direct edge: "
    "{pairs:5|%r to %r}. The effect may be weak, or pass through other columns.",
    "known_forbidden_lead": "These arrows are forbidden and were not drawn, yet the first column clearly "
    "leads the second: {pairs:5|%r to %r}. A hidden cause may reach the first one sooner.",
}

_OF_SUMS = {
    "unconfirmed": "The edges are unconfirmed. They hold only if the rows are independent and light-tailed, "
    "and no categories interact. To confirm them, leave --sample above 0; with saved statistics, also merge "
    "more rows, or summarise again any that an earlier release saved.",
    "rough_baseline": "The columns {columns} have both gaps and a strong trend or cycle, which saved sums "
    "can take out only roughly. Their edges are fewer, and false ones may stay where they lack the same "
    "long period. Fit the rows themselves.",
    "blurred_cycle": "The columns have a cycle that is sharper than short slices may save. What is left of "
    "it makes weak edges, so all below {weight} were left out. Summarise three weeks at a time; or, to store "
    "rows, add --keep-sample.",
    "short_slice": "Over half of a slice's rows only serve as a past or give their entity's mean, as no "
    "slice sees another's rows. Summarise longer periods, or lower --lags.",
    "rare_values_unsaved": "In a slice, {columns} vary by values that only one or two rows have. Their sums "
    "would give those rows away and were not saved, so edges may be lacking. Summarise longer periods; or, "
    "to store rows, add --keep-sample.",
    "identifiers_unsaved": "Not saved, as they look like identifiers: {columns}. To use one, name it in "
    "--categorical.",
    "partly_identifiers": "Some slices took {columns} for identifiers, so these are missing there. To use "
    "all their rows, name them in --categorical of `summarize`.",
}

_OF_FOLDERS = {
    "will_not_merge": "This slice will not merge with others. {obstacle}",
    "adds_to_undated": "The folder already has a slice with no date, of other input. This one adds to it, "
    "and a fit counts the rows of both. To replace a slice, give it the same --as-of each time; to start "
    "afresh, give a new --out.",
    "replaces_slice": "This replaces the slice {slices:3}.",
    "empty_slice": "The input has no rows, so its slice is empty.",
    "small_days": "These days have too few rows, or too few steps with a past, and got no slice: {days:5}.",
    "undated_slice": "A slice with no date in {folder} lies in no window, and was left out.",
    "absent_days": "{folder} has no slice for {n_absent} of the {n_days} days: {days:10}.",
    "outgrown_slices": "Left out, as they were too small to plan from, are {n_rows:,} rows: {slices:3}. "
    "To use them, summarise them again.",
    "repeated_slices": "These slices hold the same rows, which were counted once: {pairs:3|%s and %s}.",
    "alike_slices": "These slices may overlap, as their sums are too alike for different rows: "
    "{pairs:3|%s and %s}. Rows in both count twice, which can make false edges. If so, leave one --stats "
    "out, or summarise again with a --where that gives each its own rows.",
    "slices_of_one_input": "These slices may overlap, as they were made from one input, for one day and with "
    "one condition: {pairs:3|%s and %s}. Rows in both count twice, which can make false edges. If so, leave "
    "one --stats out, or summarise again with a --where that gives each its own rows.",
    "setting_differs": "The statistics were made with {setting}. Remove that setting, or summarise again.",
    "setting_needs_scan": "{flag} shapes a scan, and none is made from saved statistics. Give it to "
    "`summarize`.",
    "misdated": "{key} is dated {day}, long after it was written, so it was kept but not counted. To drop "
    "it, remove {path}.",
}

TEXTS = _OF_INPUT | LEFT_OUT | _OF_COLUMNS | _OF_ROWS | _OF_GRAPH | _OF_ARROWS | _OF_SUMS | _OF_FOLDERS
