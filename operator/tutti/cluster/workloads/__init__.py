"""What Tutti knows of other projects' objects: workloads in `kinds`, their PodGroups in `foreign`.

An adapter says what one kind will create, how it is stopped, and when it is finished. The modules beside
this one do the same work for every kind.
"""
