"""The leader's part in history: `recorder` writes it, and `queries` answers those who may not read the store.
`earlier_spending` reads it for budgets.

All only follow what is stored in the cluster, and run beside the engine, so admission never waits for them.
Pods outside gangs have no PodGroup: the planner counts their GPUs, and `OrdinaryPodAccounts` makes records.
"""
