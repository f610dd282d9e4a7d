"""The thresholds that decide a plan. `benchmarks/plans.py` measures what they give.

A share is one of a column's variance, unless it says otherwise. Each is tested beyond what chance gives.
"""

LEAST_ROWS = 20  # with fewer, nothing is decided
MOST_COLUMNS = 2**14  # of a wider table no sample is read
MOST_SPARE_COLUMNS = 64  # that are left out of the network, and are tried as its time and its entity
MOST_PROBES = 48  # variables, evenly spaced, on which a time or an entity is judged
CHANCE_ERRORS = 3  # standard errors by which a figure must exceed chance

# Layouts
MOST_TIDY_COLUMNS = 40
TIDY_CELLS_A_ROW = 1.5  # on average, in the rows that a tidy table's lines make
TIDY_FILL, NAMED_TIDY_FILL = 0.5, 0.1  # of those rows' cells; the second where the columns' names say so too
TIDY_SCALE_SHARE = (
    0.5  # of the values' orders of magnitude, which sets the column of names apart from the keys
)
LEAST_TRANSPOSED = 5  # columns of numbers
ROW_DECADES = 0.7  # the deviation of the rows' orders of magnitude, from which they seem to be variables

# Missing codes
INFINITE_SHARE = 0.05  # of a column's cells, up to which the infinite ones are missing
CODE_GAP_DEVIATIONS = 2  # between a usual code, such as -999, and all real values
ODD_CODE_GAP_DEVIATIONS = 4  # the same for any other round number
ODD_CODE_ROWS = 5
SAME_ROWS_SHARE = 0.99  # of a level's rows, in which another column has it too

# Categories
NOMINAL_SHARE = 0.02  # that a column's values explain of another, beyond any monotone relation
MONOTONE_PART = 0.6  # of all that they explain, below which their order means nothing
STRAIGHT_PART = 0.9  # the same for a straight line, once other columns have turned out to be codes

# Shares of a whole
TOTAL_VARIATION = 0.001  # the deviation of the rows' totals, over their mean
ROUNDED_TOTAL_VARIATION = 0.02  # the same where the total is 1 or 100

# Time
FOLLOWS_TIME = 0.2  # the upper quartile of the columns' correlations with the step before
FOLLOWS_ROW_ORDER = 0.5  # the same where no column tells the time
WANDERS = 0.9  # the correlation from which two columns are enough
REGULAR_SHARE = 0.6  # of the intervals, that are about one step long
HELD_SHARE = (
    0.6  # of the steps, in which the median column repeats its value, from which the step is too short
)
LEAST_HELD_STEPS = 500  # that a longer step must leave
MOST_LAGS = 6
LAG_CORRELATION = 0.2  # a partial correlation with a column so many steps back, for which that lag is kept
MOST_STACKED_COLUMNS = 1000  # columns times (lags + 1), beyond which one lag must do
ZONE_GAIN = 0.005  # the share of what a daily cycle leaves that summer time must explain

# Entities
LEAST_ENTITIES = 10
ENTITY_SHARE = 0.05  # held by the means of an identifier's groups, on average over the columns
SMALL_ENTITY_SHARE = 0.2  # the same for the median column, where the groups are few enough to be a category
LARGEST_ENTITY_SHARE = 0.25  # of the rows. A value that has more is a default, and names nobody
KEPT_ROWS_SHARE = 0.8  # that have a key and are not alone with it
DRIFT_SHARE = 0.1  # held by the means of periods, in the upper quartile of the columns
PERIOD_ROWS, LEAST_PERIODS, MOST_PERIODS = 32, 16, 2**14

# Transforms
SKEWNESS, EXCESS_KURTOSIS = 1, 3  # of what the past and the entity leave
LOG_SKEWNESS, LOG_EXCESS_KURTOSIS = 0.3, 0.6  # up to which a log will do
WILD_CELLS_SHARE, WILD_VARIANCE_SHARE = 0.005, 0.7  # cells that hold so much are never left as they are
RATIO_EVIDENCE = 12  # the log-likelihood ratio for logs that a series needs. Each night tests it again
TWIN_CORRELATION = 0.8  # from which a column is transformed along with another

# Hidden factors
FACTOR_GAP, FACTOR_SHARE = 2.5, 0.1  # how far the last factor's eigenvalue stands out; the factors' share
FACTOR_EDGES = 2  # for each column, from which weaker factors are tried too

# A scan that differs from the sample
MOVED_DEVIATIONS = 0.25  # of a mean, in the upper quartile of the columns. One alone may move 4 times that
SPREAD_RATIO = 1.4
BEYOND_KNOTS_SHARE = 0.25  # of the rows

# Slices
YOUNG_ROWS = 2000  # up to which a folder's plan may still change its time, its entity or any transform
OUTGROWN = 4  # times a young folder's rows, from which a slice is planned afresh
STALE_KNOTS_SHARE = 0.15  # of a slice's rows that lie beyond the knots, from which it gets its own
SLICE_ENTITY_SHARE = 0.3  # of the median column, from which a slice takes an entity that few rows share
FREE_ROWS_SHARE = 0.04  # that such an entity must leave. The next slices will bring more
WILD_DEVIATIONS = 7  # of a cell, for which a later slice may still give its column a transform
