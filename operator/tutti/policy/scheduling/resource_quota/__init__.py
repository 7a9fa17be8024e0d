"""Which gangs of a namespace may hold its ResourceQuota while they wait.

Kubernetes charges a pod and its claims when they are created, gated or not. So two gangs can each get half
of what they need, and a gang that will never start can keep the quota from one that would. Tutti cannot
refuse the charge. It can have a gang *yield*: stop its workload, which removes the pods, and resume it once
the quota has room for its whole minimum. A yield spends no retry, and the gang keeps its rank.

A review (`allotment`) takes one namespace. It counts the quota that the waiting gangs hold as free, and
allots it again, to each gang whole or not at all (`charges` says how much that is):

1. to admitted gangs, for replacements and later stages, and to gangs that victims are leaving for;
2. to the other gangs by rank, except those that could not start even in an empty cluster (`outlook`);
3. to a gang that could start now, from gangs of no higher priority that have waited long for nodes. Each
   gives way like this only a few times, as it loses its protection.

A gang that has waited long for nodes gives way in the same manner to a pod outside any gang that the quota
has refused (`ordinary_pods`). A gang that cannot be stopped, such as one of bare pods, comes before those
that can, and loses its pods only if it has just some of them and has blocked another for its whole grace
period.

A gang without an allotment yields if a gang with one needs what it holds, if it has only some of its pods, or
if it can never start and holds a share that matters. A gang that has yielded is resumed only when it has an
allotment and that quota is really free, so nothing goes back and forth.

`reviewer` decides when a namespace is reviewed, and keeps the verdicts. It also times gangs that have room
and create nothing, which lose their allotment. Those timers are all that a restart loses: what a gang needed
when it yielded is in `status.quotaYield`. `checks.resource_quota` admits no gang whose later stages, or
another's, would not fit the quota. A namespace without a ResourceQuota is never looked at.
"""
