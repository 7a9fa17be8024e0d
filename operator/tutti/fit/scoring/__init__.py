"""Among nodes that the user's preferences leave equal, which is best left for the pods that come next?

The idea is that of fragmentation gradient descent (Weng et al., "Beware of Fragmentation", ATC 2023). A free
GPU is of use to a kind of pod only if such a pod fits its node. A pod goes where it takes the least away from
what the usual kinds could use. That keeps it off scarce models and whole nodes that others need, and off
nodes whose last CPUs it would take while GPUs are still free.

`pod_mix` says what is usual: it counts the GPU pods that exist now, running or waiting. It remembers nothing
else, so a new leader scores the same. `node_states` says what is free on each node, and `fragmentation`
scores that against the mix.

Pods end, too. To keep room for a usual pod on one node, a small pod would often join the last pod on another,
which is then idle later. So while pods wait that need a whole node, a node is also worth the square of its
free GPUs to them.

A score only orders nodes. Whether a pod fits is for the filters, so the model here can be coarse: CPU, memory
and one GPU request for each pod, with amounts rounded so that like nodes share one result.

Caches: the mix is worked out again after a pod or a template changed, and its weights and amounts are
rounded so that it seldom differs. Scores are kept for one mix. Each node's state is kept until the NodeCache
logs a change to it.
"""
