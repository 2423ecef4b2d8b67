"""Every tolerance, with its reason. Unless a comment says otherwise, they are relative errors.

Constants that only tune speed, or that keep a number clear of underflow, stand beside their code.
"""

EPS = 2.0**-52

# The promise, and the shares of it.

# A fit, a derivative or a leverage is this accurate. Scores are promised 1e-7, and standard errors
# 1e-5. docs/accuracy.md says what each is relative to.
VALUE_PROMISE = 1e-9
# The error of a fit is relative to the range of y, plus this share of the size of y.
SIZE_OVER_RANGE = 1e-4
# The greatest doubt that is accepted. A value may pass through four steps that each err this much.
DOUBT_LIMIT = 2.5e-10
# The greatest error that one step may add to a score, which is again a quarter of the promise.
SCORE_ERROR_LIMIT = 2.5e-8
# A variance serves only scores or standard errors, so its doubt may be this many times the limit.
LENIENCE_FOR_SCORES, LENIENCE_FOR_STANDARD_ERRORS = 1e2, 1e4
# Up to this leverage S, an error of DOUBT_LIMIT in S leaves r/(1 − S) and every score within 1e-7.
HIGH_LEVERAGE = 0.9
# No sum can be more accurate than the few roundings of y itself, relative to its size.
ROUNDING_OF_Y = 1e-15
# Two right answers for one fit may differ by this share of its size.
ROUNDING_OF_FIT = 1e-13

# Rules that keep rounding in x from deciding a result. They are part of the definitions.

# Two x within this share of their size are near-ties, such as 0.3 and 0.1 + 0.2, and count once.
X_ROUNDING = 4 * EPS
# Distances that differ by this share count as equal, so a row of a lattice is on a window's edge.
TIED_DISTANCE = 1e-9
# That slack also allows for the rounding of x, but it never exceeds this share of the radius.
MOST_SLACK = 1 / 8
# In several columns, a direction gets no slope if its spread is at most this share of the widest.
THIN_SPREAD = 1e-6
# Evenly spaced x often lie right on the limits for a hole's distances, so those are a little wider.
HOLE_DISTANCE_LENIENCE = 1 + 1e-6
# A hole is filled up to this many times the variance at the nearest row. A local line gets there
# about half a standard deviation of the kernel beyond dense rows, and sooner beyond sparse ones.
# Evenly spaced x can give exactly 2.5, so the limit is a little higher.
MOST_VARIANCE_GROWTH = 2.5 * (1 + 1e-4)
# A span may exceed 1 by the rounding at the end of a grid.
WIDEST_SPAN = 1 + 1e-9
# LOWESS stops once its cutoff is this small beside the mean residual (as in R), or beside the
# greatest |y|. Further iterations would only chase rounding.
LEAST_CUTOFF_OF_MEAN, LEAST_CUTOFF_OF_Y = 1e-7, 1e-13
# Moving an x or a knot by this share of the local spacing changes no spline visibly.
NEGLIGIBLE_MOVE = 1e-11

# The Gaussian's cells.

# Cells need x to be rounded more finely than this, in units of h. Otherwise near-ties could make a
# window too singular for the guard to notice.
COARSEST_X_ROUNDING = 3e-3
# Below this doubt, a first-order bound on a fit's error is a true bound.
FIRST_ORDER_DOUBT = 1e-5
# Standard errors are promised fewer digits, so their variance's pieces may err this much more.
CELL_VARIANCE_LENIENCE = 1e3

# The Gaussian's leaves and uneven panels.

# Turning a leaf's power sums into shares, and summing those, errs by this share of its weight.
LEAF_ROUNDING = 64 * EPS
# The terms of a leaf's squared residuals cancel, and each carries this much rounding.
LEAF_RESIDUAL_ROUNDING = 1e-13
# A direct sum over sites errs by this much, most of it from the kernel's exponent.
DIRECT_ROUNDING = 32 * EPS
# Picks this far apart, relative to |x|, are far from near-ties, and so count towards the degree.
DISTINCT_PICKS = 1024 * EPS
# An uneven panel estimates its error from Chebyshev terms, so it keeps further from the promise.
PANEL_LIMIT = 1e-10
# Its pieces assume a bandwidth within twice this of the point's own. A change in ln h can move the
# weight of a far row u² = 64 times as much.
PANEL_BANDWIDTH_LIMIT = 1e-12
# Rounding that moves its nodes by less than this share of its width is far within both limits.
NEGLIGIBLE_JITTER = 5e-14

# The methods on sorted rows.

# The sweep's sum of a few thousand rows has the first error. Longer ones add the second·√rows.
SWEEP_ROUNDING, SWEEP_DRIFT = 6 * EPS, EPS / 32
# The sweep's series for the Gaussian may end before a term that is this small.
SWEEP_NEGLIGIBLE_TERM = 1e-15
# A narrow window's sums have the first error. Longer ones add the second·√rows.
NARROW_ROUNDING, NARROW_DRIFT = 6 * EPS, EPS / 2
# Where 1 − |u|^a is below this, its rounding is counted as an absolute error in the kernel.
NEAR_WINDOW_EDGE = 1 / 16
# x may stray this many h from a lattice for a tabled Gaussian, whose error is 32 times the square.
LATTICE_JITTER = 3e-8
# The careful method starts afresh before the rows that it has added and dropped can err this much.
CAREFUL_ROUNDING = 64 * EPS

# Local likelihood and quantiles.

# Newton's method stops after a step that moves η this little, as the error is about its square.
LAST_NEWTON_STEP = 3e-6
# A leverage or a variance comes from before the last step, so that step must be as small as this.
LAST_NEWTON_STEP_FOR_VARIANCES = 1e-11
# A row's curvature gains this share of its residual, so that no step of Newton's is infinite.
LEAST_CURVATURE = 1e-14
# Leaves, edges and panels may each move η by this much, or by this share of it if it is over 1.
LINK_ERROR_LIMIT = 1e-9
# In a separated window, each y is moved this share of the way to the mean. It is in the definition.
SEPARATION_SHRINKAGE = 1e-6
# A check loss within this share of its lower bound is the least.
CHECK_LOSS_ROUNDING = 1e-13

# Splines.

# The weight of ∫ f″² beside that of the heaviest row. It stands for the limit at 0.
SPLINE_STIFFNESS = 1e-150
# A site's neighbours are worth less than this weight, beside the heaviest, only through ∫ f″².
SPLINE_LEAST_WORTH = 1e-110
# A factor that cancels this far in 32 digits is taken as 0, or its rounding would outweigh ∫ f″².
SPLINE_CANCELLATION = 1e-27
# With nearly as many knots as sites, the spline can grow exponentially between them. Terms beyond
# this multiple of the range of y are not trusted to cancel in 32 digits.
SPLINE_MOST_GROWTH = 1e19
# Once earlier parts have explained all but this share of a variance, the rest is rounding.
SPLINE_UNRESOLVED_VARIANCE = 1e-14
# A row that was moved onto a near-tie keeps its own x if the curve changes by less than this.
SPLINE_UNSEEN_MOVE = 1e-10

# Several columns.

# Where 1 − u² is below this, plain arithmetic may err in the kernel by over 1e-11.
NEAR_KERNEL_EDGE = 1e-4
# The proxies of a box cut off the kernel's Chebyshev series at the first, and so err by the second.
BOX_PROXY_TRUNCATION, BOX_PROXY_ERROR = 1e-14, 2e-14
# Jacobi's rotations skip an entry whose square is this small beside its diagonal's, or at all.
JACOBI_SETTLED, JACOBI_NEGLIGIBLE = 1e-28, 1e-60
# A grid leaves out an axis whose half length is this share of the longest axis's, or of h. The
# first is for a fit, which it changes by its square, and the second is for a slope.
FLAT_AXIS = 3e-7, 1e-10
# A window's slack on a grid is at least the first, which is TIED_DISTANCE at the Gaussian's radius.
# If the rounding of x takes it to the second, no grid is laid.
GRID_LEAST_SLACK, GRID_MOST_SLACK = 8e-9, 0.01
# The grid's bound on each output may be this many times the promise for values. The first output
# that was asked for picks one: a fit, a leverage or a variance.
GRID_LENIENCE = 30.0, 1.0, 1e3
# Below this doubt, the grid's first-order bounds are true bounds.
GRID_FIRST_ORDER_DOUBT = 0.01
# This share of the grid's error scale is rounding, which even a constant y suffers.
GRID_ROUNDING_SHARE = 0.03

# Folding x by a period rounds it to a step of at most this share of the greatest |x|.
FOLDING_ROUNDING = 8 * EPS

# Scores and searches.

# A sum of weights times y is taken for a count if it is within this share of a whole number.
WHOLE_COUNT_ROUNDING = 1e-7
# Rounding may make two scores differ by this much, so a search takes them as equal.
EQUAL_SCORES = 1e-12
# A residual below this share of the spread of y is as good as none. It is ten times a fit's error.
NEGLIGIBLE_RESIDUAL = 1e-8
# The sum ν is off by at most this times n, and AICc must not miss its pole by that much.
DF_SUM_ROUNDING = 1e-12
# A search for given degrees of freedom stops this near them, which is the accuracy of a score.
DF_MATCH = 1e-7
