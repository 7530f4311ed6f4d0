"""Every number that the policy uses. docs/drafting.md says what they do and how to refit them."""

# Log-odds that a guess is kept, as weights of the features in _odds.py.
# benchmarks/refit_policy.py writes these, from a logistic regression.
LOOKUP_ODDS = (-1.6, 1.29)
DRAFT_ODDS = (0.2, 0.91, 0.26, -0.08)
OVERRULING_ODDS = (-3.79, 1.13, -0.43)
USUAL_CHANCE = 0.73  # Of a draft's guess that has not been made yet.

# It writes these too, from a search for the fastest replay.
SPEED_MEMORY = 0.8  # The share of the measured speed that outlasts a round.
CHANCE_MEMORY = 0.95  # The share of the draft's usual chance that outlasts a guess.
TRUST_MEMORY = 0.95  # The share of the evidence on a source that outlasts a guess.
SURE_FROM = 0.5  # The confidence from which a guess is a sure one.
MENDED_SHARE = 0.5  # How well the draft does where lookup is wrong, against its usual chance.
WORTH_SCORING = 0.2  # Lookup's guesses that are this likely ride along in the draft's batch.
MOST_SCORED = 3  # At most this many do.

# The rest are chosen: for drafts and machines unlike the recorded ones, which tests stand in for.
HURDLE = 0.03  # The least gain. Timings err, and choosing the best favours those that err upwards.
SURE_CHANCE = 0.95  # What a sure guess counts as, before it is made.
HOPELESS_CHANCE = 0.02  # No guess is added to a draft that is less likely than this to be whole.
BELIEF_IN_SHIFT = {-8.0: 0.005, -3.0: 0.02, -1.0: 0.15, 0.0: 0.635, 1.0: 0.15, 2.5: 0.04}
PRIOR_WEIGHT = 3.0  # How many observations a first assumption counts as.

# The draft reads the prompt before the first token only if that stays within both of these.
UNNOTICED_SECONDS = 0.4
UNNOTICED_SHARE = 0.15  # Of the target's own reading.
WAKING_SHARE = 0.15  # It catches up once it could have saved this share of what that costs,
EXPECTED_TOKENS = 128  # if so many more tokens, or as many as have come, would repay all of it.
TOKENS_PER_ROUND = 3

# Of a long text, a draft reads the opening and as much of the end as it can prefill in the time of
# PREFILL_STEPS steps of the target. Once that excerpt has grown too long, it takes a new one.
OPENING, SHORTEST_TAIL, LONGEST_EXCERPT = 64, 256, 2048
PREFILL_STEPS = 6

# Idle rounds before a draft's slow calls, or its misses, are forgiven. Each wait is longer.
TIMING_PATIENCE = 2
MISS_PATIENCE = 12
PATIENCE_GROWTH = 4

# A draft has credit for some misses. A hit earns more, and without any it is taken as useless.
FIRST_CREDIT, RETRY_CREDIT, HIT_CREDIT, MOST_CREDIT = 4, 2, 3, 16
RETRY_SHARE = 0.015  # Of the time, what catching up may take when a useless draft is retried.
