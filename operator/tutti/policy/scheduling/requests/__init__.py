"""What each gang asks for. The counterpart of Kueue's `workload.Info`.

`request.request_of` turns a gang into a `Request`: the pods to place now, how many must fit, the queue, the
priority, and the `Purpose` (start, replace lost members, continue, or grow). A gang that cannot ask yet, as
its pods or claims are missing or its queue is closed, gets a `Wait` instead and is not queued.

Some workloads create their pods in `stages`, such as a JobSet whose trainer follows an initializer. Pods that
do not exist yet are planned as *stand-ins*, made from their role's template. `staged_fit` asks the simulator
for one stage after another, and a gang is charged the most that any one stage uses. After admission,
`held_capacity` keeps the capacity of later stages, and of members that were lost, from other gangs.
`min_resources` keeps an amount instead, for pods that no template describes. `preemption_rights` says which
ordinary pods a request may preempt. Stand-ins are planned as if those were gone, if they fit no other way.
`held_room` keeps a preemptor on the nodes that its members are nominated to. `topology` gives a request
its ranks, and keeps segments whole.

Caches:

- `QueueConfigs`: the parsed Queues, PriorityClasses and Namespaces. Refreshed when the `World` counts a
  change to one, and then names the gangs whose requests must be made again.
- `HeldCapacity`: where each gang's capacity is held. Assigned anew when the counts change, when it is
  incomplete and capacity was freed, and after `tuning.REASSIGN_SECONDS`. `status.reserved` stores the nodes.

A condition that depends on what others use, or on the nodes that were found, belongs in `checks`, not here.
"""
