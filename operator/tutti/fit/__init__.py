"""Can these pods run together here? No I/O and no clock.

`simulator` is the entrance, `demand` holds its question and answers, and `ledger` also serves the fence.

- What is there: `index` (nodes and pods), `holdings` (claims), `ledger` and `shelf` (devices), `storage`.
- What is asked: `wants` and `cel` (devices), `forms` (pods), `ties` and `society` (rules between
  pods), `problem`.
- One node: `room`, by `counting` or with the `allocator`.
- The gang: `search`, which tries `bounds`, `greedy`, `packing` and `backtrack`, each building a `trial`.
- Reports: `explain`, `funnel`, `accounting`, `inventory`, and `recheck` for a placement already made.
"""
