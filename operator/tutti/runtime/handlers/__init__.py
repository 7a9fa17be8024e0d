"""The Kopf handlers: admission and one-object reconciles of Tutti's own kinds, and CRD events.

`host` runs Kopf on every replica. It imports each module of this package, so a new handler is one new file
that uses a decorator from `registry`:

- `@admission` declares a webhook and its Kopf handler together (`approval`, `validation`). The chart and a
  local run register the webhook from that declaration.
- `@reconciler` runs a function for one object, on the leader only, after each of the object's Kopf events
  and again after the delay that it returns (`ttl`). This is controller-runtime's `Reconcile` with
  `RequeueAfter`. The decision itself belongs in `tutti.policy`.
- Kopf's own `@kopf.on.event` serves work that every replica does (`crds`).

Do not use Kopf's timers and daemons, nor its create, update, resume and delete handlers. The first put a
finalizer on each object, which could then not be deleted while Tutti is down or after it is uninstalled. The
others write their progress into annotations, from every replica. Return nothing from an event handler, as
Kopf stores a result in the object's status.

Kopf reports no deletion that it missed while its watch was down, and does not say when its first list is
complete. So a handler takes an event only as a signal, and reads the object from the informers or the API.
Kopf also spends far more CPU on an event than an informer does, so a reconciler of a busy kind gives a field
selector, and the API server withholds the other events.

The only state here is `workqueue`'s: one task for each object that is due for a reconcile. The object's next
event replaces the task, and its deletion ends it. Kopf's first list rebuilds all of them after a restart.
"""
