"""The policy's numbers. docs/internals/drafting.md says what they do and how to refit them."""

# Log-odds that a guess is accepted, as weights of the features in _odds.py.
# benchmarks/refit_policy.py writes these, from a logistic regression. With a fixed -k they choose
# among guesses, and so a change alters the seeded tokens of `rejection` and `threshold`.
LOOKUP_ODDS = (-1.6, 1.29)
DRAFT_ODDS = (0.2, 0.91, 0.26, -0.08)
OVERRULING_ODDS = (-3.79, 1.13, -0.43)
USUAL_CHANCE = 0.73  # Of a draft's guess that has not been made yet.

# How the odds are shifted while a source's guesses come in. A change alters those tokens too.
BELIEF_IN_SHIFT = {-8.0: 0.005, -3.0: 0.02, -1.0: 0.15, 0.0: 0.635, 1.0: 0.15, 2.5: 0.04}
TRUST_MEMORY = 0.95  # The share of the evidence on a source that outlasts a guess.
HOPELESS_CHANCE = 0.02  # No guess follows others that are less likely than this to be all right.

PRIOR_WEIGHT = 3.0  # How many observations a first assumption counts as.
SPEED_MEMORY = 0.8  # The share of the measured speed that outlasts a round.
CHANCE_MEMORY = 0.95  # The share of the draft's usual chance that outlasts a guess.
SURE_CHANCE = 0.95  # What a sure guess counts as, before it is made.
LEAST_GAIN = 0.03  # In tokens a round. It keeps a useless draft within 3% of plain decoding.

# The draft's call also scores up to so many of lookup's guesses, if they are at least this likely.
MOST_SCORED, WORTH_SCORING = 3, 0.2
WHERE_LOOKUP_FAILS = 0.5  # The share of its usual chance that the draft has where lookup is wrong.

# Of a long text, a draft reads the opening and as much of the end as it can prefill in the time of
# PREFILL_STEPS steps of the target. Once that excerpt has grown too long, it takes a new one.
OPENING, SHORTEST_TAIL, LONGEST_EXCERPT = 64, 128, 2048
PREFILL_STEPS = 8
# It prefills before the first token if that adds at most this share to the target's prefill.
# Otherwise it waits until it could have saved this share of what catching up costs.
CATCH_UP_SHARE = 0.15
MISSED_MEMORY = 0.6  # The share of those savings that outlasts a round. Slow ones never add up.

# A draft may miss so often before it is left idle: at first, on a retry, and after many hits.
FIRST_MISSES, RETRY_MISSES, MOST_MISSES = 4, 2, 16
MISSES_PER_HIT = 3
# Idle rounds before a draft's slow calls, or its misses, are forgotten. Each wait is longer.
TIMING_PATIENCE, MISS_PATIENCE, PATIENCE_GROWTH = 2, 12, 4
RETRY_SHARE = 0.015  # Of the idle time, what catching up may take to retry a useless draft.
