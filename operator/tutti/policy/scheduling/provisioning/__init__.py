"""Ordering nodes from an autoscaler for gangs that lack room.

Autoscalers do not see gated pods, so Tutti tells them what a gang needs, in an *order*. An order asks for the
gang's whole minimum, since an autoscaler subtracts what fits already. Whatever it answers, the gang is
admitted as any other is: when Tutti's own search finds room.

The decision is a step of the cycle, after preemption (`ordering`). A gang gets an order if its queue has
`provisioning`, the admission checks would pass it (`quota`), more nodes can help it (`pod_sets`), and
no room that is about to be freed will do (`room`). `allowed_nodes` says which labels the nodes may have,
and `locations` where they must be.

From the gang's turn to the end of the cycle, two trials stay open (`kept`): its need is charged to its queue,
and the room that it has so far is assumed. So the gangs behind it neither count on the same quota or nodes,
nor take them. The room on new nodes is assumed from the start of the cycle, oldest order first, so that it is
kept from the gangs ahead too. Only replacements for lost members go first, and preemptors on the nodes that
are being freed for them.

Placeholder pods hold room in the cluster, but kube-scheduler puts them wherever it likes. So every cycle runs
as if they did not exist, and `checks.placeholders` has those removed that are in the way of a placement.

`progress` moves an order on: it takes in the answer, renews a booking, withdraws the order, and sets the
backoff. `provisioner` keeps the orders between cycles. They are stored in `status.provisioning`, from which a
new leader takes them, and the runtime makes nothing for an order before it is stored.
"""
