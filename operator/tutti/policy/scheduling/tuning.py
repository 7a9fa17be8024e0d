"""How often and how hard the scheduler works. These values trade CPU and API writes against latency.

The throttles read them. None of them decides who is entitled to what: a period that is part of a rule, such
as the least notice before an eviction, stands beside that rule.
"""

# Cycles (cycle_throttle)

# Capacity that is taken admits nobody and only changes the figures in messages, so its cycle can wait.
REWORDING_SECONDS = 1.0
# A cycle looks at every pending gang, so beyond this many, pods that end in quick succession share one.
FEW_PENDING_GANGS = 200
CYCLE_PAUSE_PER_GANG_SECONDS = 1e-4

# How far into a queue the order looks for a gang within its guarantee (pending).
GANGS_LOOKED_AHEAD = 16

# Searches for an assignment (search_throttle)

# How many searches of each kind one cycle makes. The rest follow in later cycles, so a cycle stays short.
SEARCHES_PER_CYCLE = {
    "first": 64,
    "promising": 16,
    "unpromising": 4,
    "retry": 8,
    "overdue": 16,
    "settled": 128,
}
# Walking past gangs costs time too, so a cycle makes one more first or settled search for so many of them.
GANGS_PER_EXTRA_SEARCH = 12
# A deferred search is made after this long for each place that the gang is from the front.
PROMISING_SECONDS_PER_PLACE = 0.05
REWORDING_SECONDS_PER_PLACE = 1.0
# Once capacity has stayed the same for this long, deferred searches are made early, so that cycles can end.
SETTLED_SECONDS = 10.0
# The least time until the cycle that makes a retry, a deferred promising search, or any other deferred one.
MIN_RETRY_SECONDS = 0.05
MIN_PROMISING_SECONDS = 0.1
MIN_REWORDING_SECONDS = 1.0
# What makes a gang invalid can change without an event that frees capacity.
INVALID_RETRY_SECONDS = 60.0
ERROR_RETRY_SECONDS = 30.0

# Costly searches (costly_searches), in the simulator's steps of about five microseconds

ATTEMPT_STEPS = 60_000
# A pause follows an attempt of so many steps that finds no assignment, or that finds one.
COSTLY_FAILURE_STEPS = 2_000
COSTLY_SUCCESS_STEPS = 10_000
# Costly attempts take at most a fifth of the time for one namespace, and half of it for all.
NAMESPACE_PAUSE_PER_STEP_SECONDS = 25e-6
PAUSE_PER_STEP_SECONDS = 10e-6
# After a quiet time, pauses add up to this before they begin.
UNPAUSED_SECONDS = 0.7
# A long search gets so many ordinary budgets. Each further one gets twice as many, after twice the time.
FIRST_BUDGET_FACTOR = 16
MAX_BUDGET_FACTOR = 128
MAX_SEARCH_BACKOFF_SECONDS = 300.0

# Searches for victims (preemption.throttle, preemption.victims)

# After so many gangs of one queue found no victims in a cycle, only gangs of other shapes are searched for.
FAILED_PREEMPTIONS_PER_QUEUE = 16
# A pause in proportion to its steps follows each search, so searches take a bounded part of the time.
PAUSE_PER_VICTIM_STEP_SECONDS = 5e-6
# Short pauses add up to this within a cycle before they end its searches.
IGNORED_PAUSE_SECONDS = 0.02
MAX_VICTIM_BACKOFF_DOUBLINGS = 8
MAX_VICTIM_BACKOFF_SECONDS = 60.0
# A proof is reused for this many times the pause that it cost.
PROOF_LIFETIME_FACTOR = 4
# The branch and bound's budget in steps: one for each branch, and what each trial adds.
VICTIM_BUDGET = 50_000
# The simulator's steps for all trials of one search. Later trials get only counting and a greedy try.
VICTIM_TRIAL_STEPS = 50_000
USUAL_TRIAL_STEPS = 100
# Among more candidates than this no budget would find the optimum, so a smaller one is spent.
MANY_CANDIDATES = 64
VICTIM_BUDGET_AMONG_MANY = 5_000
MAX_VICTIM_DEPTH = 200
STEPS_PER_TRIAL = 10
NODES_PER_STEP = 10
# How many victims are looked at, over all starting nodes, in search of a set that empties whole nodes.
NODE_EMPTYING_STEPS = 1500

# Protections and held capacity (backfill, requests.held_capacity)

# In a large cluster a protection is costly to find, so it outlives changes by this long for each pod.
PROTECTION_SECONDS_PER_POD = 0.0005
# A cached protection or proof with less life left than this is found anew.
MIN_REUSE_SECONDS = 0.1
PROTECTION_SECONDS_PER_STEP = 50e-6
# The simulator's steps for all protections of one cycle, and for the final assignment of each.
PROTECTION_STEPS = 50_000
MAX_PROTECTION_SEARCHES = 16
MAX_PRUNED_HOLDERS = 24
# Pods outside any gang may take held capacity, so it is assigned anew this often.
REASSIGN_SECONDS = 10.0
# The simulator's steps for that, in one cycle.
HELD_CAPACITY_STEPS = 100_000

# Evictions at a set time (deadlines)

# Changes in quick succession share one review of the deadlines.
DEADLINE_REVIEW_SECONDS = 1.0

# GPU time (quota.gpu_time)

# Past use fades without an event, so decisions are reviewed after this fraction of its half-life.
PAST_USE_REVIEW_FRACTION = 1 / 16
# An outage that ended no longer ago than this is the one before this leader's first pass.
FIRST_PASS_SECONDS = 120.0

# Start estimates (estimates)

# A projection follows a change after this long, in a pass of its own.
ESTIMATE_DELAY_SECONDS = 1.5
# The steps of one projection in the operator, and in a command.
ESTIMATE_STEPS = 20_000
COMMAND_ESTIMATE_STEPS = 400_000
# The pause after a projection, which keeps them to a few percent of the time.
ESTIMATE_PAUSE_PER_STEP_SECONDS = 250e-6

# Status writes (verdict_throttle, wait_reasons, quota.queue_status, reservation_status)

# A minor change to a verdict is published after this long for each place that the gang is from the front.
VERDICT_SECONDS_PER_PLACE = 0.5
# Only the gangs this near the front are told which gangs block them.
PLACES_WITH_BLOCKERS = 32
QUEUE_STATUS_SECONDS = 1.0
RESERVATION_STATUS_SECONDS = 1.0
RESERVED_NODES_PER_REPORT = 200
