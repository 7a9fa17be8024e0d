"""Places a whole gang, or proves that it cannot be placed. kube-scheduler has no such step.

`problem.Problem` divides the pods into shapes, within which they are interchangeable, and gets from the
filters how many of each shape each node could take. `strategy.Search` then tries each topology domain, the
smallest first, with ever more costly methods:

1. `bounds` refuses by counting: too little capacity for a shape, or too little of a resource in total.
2. `greedy` places the hardest shape first, each pod where `scoring` says or else on the fullest node. Most
   gangs end here.
3. `packing` is exact if nodes are independent. It chooses a load for each node in turn. If a long search
   runs out of steps there, `integer_program` hands the same choice to a solver.
4. `backtrack` is exact when constraints or devices span nodes. It places one pod at a time.

For a gang with segments, `segments` first chooses each segment's domain, and hands the rest to these methods.
`rank_order` then decides which pod gets which place.

A result is a `partial.PartialPlacement`, which allocates the devices and becomes the assignments. Devices
that several nodes share are allocated as pods are placed, by `multi_node_devices`.

`one_model` repeats the search on narrowed pod classes, if a role got GPUs of several models.

The exact methods spend a `Budget`. If it runs out, `Budget.undecided` is set, and the answer is Unknown and
not NoFit. They try only one of several nodes to which every filter gives the same `signature`.

Nothing here is cached beyond one question. A new filter needs no change here.
"""
