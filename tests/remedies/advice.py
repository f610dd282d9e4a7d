"""Each row has a notice's code or some words of an error, the commands that bring it up, and its remedies.

Commands are parted by `;`, and one with no name is a fit. NAME.p is NAME.parquet. A remedy is added to the
last command, or is an edit of them all: `OLD => NEW`.
"""

SERIES = "keyed.p --time t"
CLR = "positive.p --transform clr --exclude t,w,host"
LONG = "--long r,k,v"


def days(*inputs, fit=""):
    steps = [f"summarize {one} --out s --as-of 2026-03-{day:02}" for day, one in enumerate(inputs, 1)]
    return "; ".join([*steps, f"--stats s {fit}"])


NOTICES = [
    (
        "beyond_knots",
        "summarize skewed.p --where 'x1 < 0' --out s --as-of 2026-03-01; summarize skewed.p --out s",
        "--out s --as-of => --out s --transform none --as-of",
        "--where 'x1 < 0' => ",
    ),
    (
        "unconfirmed_categories",
        days(*(f"levels.p --where 'part = {day}' --exclude part" for day in range(1, 17))),
        "--exclude part => --exclude part --keep-sample",
    ),
    ("never_together", "apart.p", "--where late"),
    ("sporadic", "sporadic.p --time t", "--lags 0", "--every 2h"),
    ("identifier", "ids.p", "--categorical id"),
    ("date", "days.p", "--categorical day", "--numeric day"),
    ("pooled_levels", "many.p", "--max-levels 60"),
    ("nearly_constant", "outlier.p --plan off", "--transform rank"),
    ("numbers_as_categories", "words.p", "--numeric n --missing-codes many"),
    ("text_as_numbers", "texts.jsonl", "--categorical n"),
    ("dependent_rows", "summarize drifting.p --plan off", "--keep-sample"),
    ("hub_as_factor", "hub.p --factors 8", "--adjust x00"),
    ("duplicate", "copy.p", "--exclude x0"),
    ("short_slice", "summarize short.p --time t --lags 25", "--lags 1"),
    ("missing_keys", "unkeyed.p --time t", "--where 't IS NOT NULL'"),
    ("unconfirmed", "plain.p --sample 0", "--sample 100"),
    ("unconfirmed", "summarize plain.p --out s; --stats s", "--out s => --out s --keep-sample"),
    (
        "unconfirmed_curves",
        "summarize plain.p --transform curves --out s; --stats s",
        "--out s => --out s --keep-sample",
    ),
    (
        "adds_to_undated",
        "summarize plain.p --out s; summarize other.p --out s",
        "--out s => --out s --as-of 2026-03-01",
        "--out new",
    ),
    ("identifiers_unsaved", "summarize ids.p", "--categorical id"),
    (
        "partly_identifiers",
        days("many.p --where 'x0 > 0.5'", "many.p --where 'x0 <= 0.5' --max-levels 60"),
        "'x0 > 0.5' => 'x0 > 0.5' --categorical a,b",
    ),
    (
        "rare_values_unsaved",
        "summarize many.p --where 'x0 > 1' --max-levels 60 --categorical a,b",
        "--keep-sample",
        "--where 'x0 > 1' => ",
    ),
    ("collinear", "total.p", "--exclude x0"),
    ("missing_together", "skipped.p --missing level", "--missing pairwise"),
    ("one_segment", "one.p --by g", "--by h", "--by g => "),
    ("uneven_times", "uneven.p --time t", "--every 2h"),
    ("mostly_gaps", "holes.p --time t", "--every 4h"),
    ("no_header", "headless.csv", "--option header=false", "--option header=true"),
    ("na_as_missing", "na.csv", "--option nullValue="),
    (
        "alike_slices",
        "summarize keyed.p --out a --plan off --where 'g < 9'; "
        "summarize keyed.p --out b --plan off --where 'x0 < 3'; "
        "--stats a --stats b",
        "--stats b => ",
        "--where 'g < 9' => --where 'x0 >= 3'",
    ),
]

REFUSALS = [
    ("or a file that `elemspark plan` wrote", "plain.p --plan of", "--plan off", "--plan auto"),
    ("exists, and is no plan", "plan na.csv --out na.csv", "--out p.toml"),
    ("Choose another --out on this machine", "plan plain.p --out absent/p.toml", "--out p.toml"),
    (
        "Add that column, or give another --plan",
        "plan walks.p --out p.toml; plain.p --plan p.toml",
        "--plan auto",
    ),
    (
        "These statistics follow a plan",
        "summarize shares.p --out s; --stats s --method elementary",
        "--out s => --out s --plan off",
        "--method elementary => ",
    ),
    (
        "different plans",
        "summarize shares.p --out a; summarize plain.p --out b; diff --before a --after b",
        "shares.p => shares.p --plan off",
    ),
    (
        "the limit of the tile solver",
        "wide.p --solver tiles --method elementary --nu 0.001",
        "--nu 0.001 => ",
        "--method elementary --nu 0.001 => ",
    ),
    (
        "would give those rows away, so",
        "summarize counted.p --where 't < 2'",
        "--keep-sample",
        "--where 't < 9'",
    ),
    ("Give either a QUERY or --views", "plain.p --out l; sql l", "--views duckdb"),
    ("--keep must be at least 1", "plain.p --out l; prune l --keep 0", "--keep 1"),
    ("--seed must be at least 0", "simulate --variables 3 --seed -1", "--seed 0"),
    ("with odd names in backticks", "spaced.p --where 'a_b > 0'", "--where '`a b` > 0'"),
    (
        "Give a number above",
        "simulate --variables 3 --row-kind autoregressive --row-parameter 2",
        "--row-parameter 0.5",
    ),
    ("The decimal mark cannot be", "marks.csv --option decimal=x", "--option decimal=,"),
    ("each take one character", "marks.csv --option decimal=, --option sep=::", "--option 'sep=;'"),
    ("headerRows takes a whole number", "units.csv --option headerRows=two", "--option headerRows=2"),
    ("The sums of each value of", "serial.p --by g --where \"g < 'g2'\" --memory 0.0001", "--memory 1"),
    ("all its variables were excluded", f"long.p {LONG} --where 'r < 0'", "--where 'r > 0'"),
    ("steps of {} in a row", "short.p --time t --lags 50", "--lags 2"),
    ("No entity has two rows", "counted.p --entity t", "--entity t => "),
    ("Give either INPUT or --stats", "plain.p --stats s", "--stats s => "),
    ("chooses among saved statistics", "plain.p --window 3", "--window 3 => "),
    (
        "features, whose matrices need",
        "many.p --memory 0.0002",
        "--max-levels 5",
        "--exclude a,b",
        "--memory 1",
        "--solver tiles",
    ),
    (
        "is not positive definite",
        "wide.p --method elementary --nu 0.1 --ridge 0",
        "AS TOLD",
        "--nu 0.1 --ridge 0 => ",
    ),
    (
        "works on correlations",
        "plain.p --method elementary --no-standardize --solver tiles",
        "--no-standardize => ",
        "--solver dense",
    ),
    ("their parameter is infinite", "never.p --method elementary --pseudocount 0", "--pseudocount 1"),
    ("is neither true nor false", "plain.p --where x0", "--where 'x0 > 0'"),
    (
        "Give a later --as-of",
        "plain.p --out l --as-of 2026-03-02; sql l 'SELECT 1' --as-of 2026-03-01",
        "--as-of 2026-03-02",
    ),
    (
        "each slice was ranked",
        days("plain.p --transform rank", "other.p --transform rank", fit="--as-of 2026-03-02"),
        "--window 1",
    ),
    (
        "clr and different --adjust",
        days(f"{CLR} --adjust x0", f"{CLR} --adjust x1"),
        "--adjust x1 => --adjust x0",
    ),
    (
        "The slices have different steps",
        days(SERIES, "slow.p --time t"),
        "--time t => --time t --every 2h",
    ),
    ("settings. Summarise them alike", days("plain.p --missing drop", "other.p"), "--missing drop => "),
    (
        "No slice lies in",
        days("plain.p", "other.p", fit="--as-of 2026-03-09 --window 2"),
        "--window 9",
        "--as-of 2026-03-02",
    ),
    (
        "numeric in some statistics",
        days("kinds.p", "kinds2.p --categorical n"),
        "--exclude n",
        "--categorical n => --numeric n",
        "kinds.p => kinds.p --categorical n",
    ),
    ("The sides have the steps", "diff --before keyed.p --after slow.p --time t", "--every 2h"),
    (
        "No series has two different times",
        "panel.p --time g --entity t --where 'g = 0'",
        "--time g --entity t => ",
    ),
    ("has no unit, but", f"{SERIES} --every 2", "--every 2h"),
    ("holds plain numbers", "counted.p --time t --every 2h", "--every 2"),
    ("parts of one whole", "shares.p --transform clr --columns x0,x1,x2", "--transform clr => --exclude x0"),
    ("three columns for each factor", "plain.p --factors 5", "--factors 1", "--factors auto"),
    ("takes one kind of column", "mixed.p --method elementary", "--method elementary => ", "--exclude a,b"),
    ("no row without a missing cell", "gaps.p --missing drop", "--missing pairwise", "--exclude x0"),
    ("no row with a weight above 0", "weightless.p --weights w", "--weights u"),
    (
        "is a ratio to all the others",
        "summarize shares.p --transform clr --out s; --stats s --exclude x0",
        "--exclude x0 => ",
        "--out s; --stats s --exclude x0 => --out s --exclude x0; --stats s",
    ),
    (
        "which the statistics leave out",
        "summarize days.p --out s; --stats s --adjust day",
        "--out s => --out s --adjust day",
    ),
    ("keep its ROW column alone", f"long.p {LONG} --out l; score long.p --model l --keep k", "--keep k => "),
    ("nothing is overwritten", "plain.p --out l; score plain.p --model l --out l", "--out m"),
    (
        "that of a whole step",
        f"{SERIES} --every 2h --out l; score keyed.p --model l --keep g",
        "--keep g => ",
    ),
    (
        "each level at each lag",
        "keyed.p --time t --categorical g --lags 40 --memory 0.003",
        "--lags 1",
        "--exclude x1,x2,x3,x4,x5,g,w",
        "--memory 1",
    ),
    ("already holds data/", "simulate --variables 3 --out d; simulate --variables 3 --out d", "--out e"),
    ("names that no other column has", "simulate --variables 3 --time x0", "--time t"),
    ("Raise that limit", "wide.p --solver dense --memory 0.001", "--solver auto", "--memory 1"),
    ("End --out in", "plain.p --out l; export l --out e.txt", "--out e.csv", "--out e.graphml"),
    ("is no earlier report or export", "na.csv --out l; export l --out na.csv", "--out e.csv"),
    ("more than one row at the same time", "panel.p --time t --plan off", "--entity g", "--every 1h"),
    ("has no VARIABLE. Filter", f"longgap.p {LONG} --time r", "--where 'k IS NOT NULL'"),
    ("no ROW or no VARIABLE", f"longgap.p {LONG}", "--where 'k IS NOT NULL'"),
    ("on more than one line", f"longtwice.p {LONG}", "r,k,v => r,k"),
    ("at least 2 variables and 2 levels", "simulate --variables 1", "--variables 2"),
    (
        "Only numbers can be {}.",
        "simulate --variables 3 --kind discrete --row-kind heavy-tailed",
        "--kind gaussian",
        "--row-kind independent",
    ),
    ("has no parameter", "simulate --variables 3 --row-parameter 1", "--row-parameter 1 => "),
    ("Only numbers can be simulated", "simulate --variables 3 --kind discrete --time t", "--kind gaussian"),
    (
        "must lie between 1 and",
        "simulate --variables 3 --rows 50 --entities 60",
        "--entities 5",
        "--rows 600",
    ),
    ("may group thousands", "marks.csv", "--option decimal=,", "--option decimal=."),
    ("looks like a sum of the others", "total.csv", "--categorical name", "--exclude name"),
    ("but most rows have", "title.csv", "--option skipRows=1 --option header=false"),
    ("looks like data, not column names", "years.csv", "--option header=false", "--option header=true"),
    (
        "the row under the names has words",
        "units.csv",
        "--option headerRows=2",
        "--option headerRows=1 --categorical '*'",
    ),
    ("name its encoding", "latin.csv", "--option encoding=ISO-8859-1"),
    ("Cannot tell one format", "rows.dat", "--input-format csv"),
    (
        "and --missing is 'error'",
        "gaps.p --missing error --exclude x1",
        "--missing pairwise",
        "--missing drop",
    ),
    (
        "Counting pairs of levels needs",
        "thousands.p --categorical '*' --max-levels 5 --memory 0.002",
        "--exclude c2,c3 --memory 0.02",
        "--memory 1",
    ),
    ("Rescale it, filter those rows", "infinite.p", "--where 'x0 < 1e9'", "--exclude x0"),
    ("holds infinite values. Filter", "infinite.p --transform rank", "--where 'x0 < 1e9'", "--exclude x0"),
    ("has negative values", "negative.p --transform clr", "--exclude x0", "--missing-codes -9"),
    ("a weight of 0 or more", "debts.p --weights w", "--where 'w >= 0'"),
    ("which is not a date or a time", "dates.p --time t", "--where \"t <> 'soon'\""),
    ("differ in length", "ragged.p --columns 'x*,a'", "--exclude a"),
    ("that is not UTF-8 text", "bytes.p", "--exclude b"),
    ("No column is usable", "onlydays.p", "--categorical a,b", "--numeric a,b"),
    ("takes one column, not", "keyed.p --by 'x*'", "--by g"),
    (
        "is read as numbers, but holds",
        "typo.p --numeric x0",
        "--numeric => --categorical",
        "--exclude x0",
        "--missing-codes unknown",
    ),
    ("is read as numbers, but holds", "unknown.csv --numeric x0", "--missing-codes unknown"),
    ("to give each only its own mean", "serial.p --by g", "--by => --entity"),
    ("Group them first, or name the column", "serial.p --adjust g --max-levels 5", "--adjust => --entity"),
    ("Both --{} and --{} name", "keyed.p --by g --weights g", "--weights w"),
]

ON_SPARK = [
    ("does not have the header's", "escaped.csv --reader general", "--option 'escape=\\'"),
    ("with odd names in backticks", "spaced.p --where 'a b > 0'", "--where '`a b` > 0'"),
    ("Check the name, or add the connector", "plain.p --input-format parket", "--input-format parquet"),
    (
        "Change --where, or the table's query",
        "keyed.p --where '1 / g > 0' --reader general",
        "--where 'g > 0'",
    ),
    ("--reader direct cannot be used", "plain.p --where 'sin(x0) > 0' --reader direct", "--reader auto"),
    ("general_reader", "plain.p --where 'sin(x0) > 0'", "--reader general"),
    ("This needs Spark", "plain.p --where 'sin(x0) > 0' --engine local", "--engine auto", "--engine spark"),
    ("one JSON document over many lines", "pretty.json", "--option multiLine=true"),
]

# Messages that need more than a small file. The tests named here follow their advice.
ELSEWHERE = {
    "Change or delete any line": "profiling/test_plan_file.py",
    "lies inside the": "integration/table_checks.py",
    "the Spark Connect server does not see it": "integration/connect_checks.py",
    "pyspark-client starts no Spark": "integration/connect_checks.py",
    "The file is encrypted": "integration/test_hadoop.py",
    "with --py-files": "integration/test_cluster.py",
    "slices_of_one_input": "lake/test_window.py",
    "blurred_cycle": "series/test_slices.py",
    "search_capped": "estimation/test_diagnostics.py",
    "Give each job its own --out": "lake/test_folder.py",
    "give prune a longer --grace": "lake/test_lake.py",
}

# No test follows these: they tell of a limit that is slow to reach, or of a mistake in a cluster's set-up.
UNTRIED = [
    "add its store's connector",
    "Add the database's driver",
    "too near singular to invert",
    "--long finds over",
    "the limit for CSV",
    "Raise spark.driver.maxResultSize",
    "Give one as --scratch",
    "or rewrite them with the table's types",
    "Check the path and --input-format",
    "Rename one, or add --conf",
    "or check --input-format",
    "Give --master as",
    "Correct that --conf",
]
