"""The conversion of Volcano's manifests, for `tutti convert`. Nothing here does I/O or caches.

1. `documents` wraps each object in a `Source` and sends it to its converter.
2. `groups` converts Queues and PodGroups. `jobs` turns a Volcano Job into one PodGroup over Indexed Jobs,
   with `plugins`, `policies`, `failures` and `dependencies` for the features of those names, and
   `variables` to check its pods. `workloads` moves any other kind off Volcano's scheduler, using the
   edits in `templates`.
3. `documents` checks what the results need from each other, and `rendering` writes them.

Nothing is dropped silently. `api` models only the fields that have an equivalent, and a converter uses up
each label and annotation that it carries over; the `Source` reports all that is left as a remark.
"""
