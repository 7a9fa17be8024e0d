"""Makes the cluster show the orders for nodes that are stored, and no others.

`reconciler` runs on the leader. The planner tells it what each open order consists of, and it makes those
objects once the order is in its PodGroup's status. It deletes every object with the label `tutti.dev/order`
whose order is in no status. So the same code places an order, withdraws it, and cleans up after a deletion or
a crash. `requests` and `placeholders` are the two methods, and each also reads the autoscaler's answer.
`support` finds out which of them the cluster and the operator's rights allow.

Only pods are watched, as they are anyway. The other kinds are listed, and only while there is an order, since
the chart grants the rights to them only if it is asked to.
"""
