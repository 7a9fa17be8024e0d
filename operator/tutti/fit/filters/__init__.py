"""May a pod use a node, how many such pods fit, and why not? Like kube-scheduler's Filter plugins.

One filter is one file, and `registry.FILTERS` lists them in order. The search, the recheck, the funnel and
the messages know only that list and the interfaces in `base`:

- A `NodeFilter` says yes or no from the Node alone. `cordon` is the shortest example.
- A `CountingFilter` says how many more pods fit beside those on the node. See `host_ports`.
- A `Constraint` spans nodes, and keeps count as the search places pods. `inter_pod` has affinity,
  anti-affinity and spread, which depend on pods' labels and so are not in the list. A counting filter brings
  its own constraint if nodes share its supply, as `storage_capacity` does.

`classify` resolves each pod's claims and volumes, and asks every filter type `for_pod`. That gives a hashable
value with what the pod requires, or None if there is nothing to check. Pods with equal filters and requests
form one `pod_class.PodClass`. `node_fit.NodeFit` then runs a class's filters on the nodes.

`node_fit.FitCache` keeps each class's counts by node, and redoes only the nodes that the NodeCache has logged
as changed. So a filter may depend only on its own fields and on what invalidates the node. Device counts and
allocations are kept under all their inputs. A change to a DeviceClass clears everything.

To add a filter, write a file with a subclass of `NodeFilter` or `CountingFilter`, and add it to `FILTERS`. A
field of the pod or node that Tutti does not read yet goes in `model.needs` or `model.nodes`; for a new kind
of object, see `cache`.
"""
