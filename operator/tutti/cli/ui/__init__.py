"""`tutti ui`: a live, read-only web page about the cluster, served on loopback with the user's rights.

1. `follower` lists each kind once, as far as the user may, and then watches it. It follows what an observer
   does, so the page also shows jobs that Tutti did not admit, and needs nothing installed.
2. `state` applies the changes to one `World`, on a worker thread. A request reads a `Snapshot` of it on that
   thread, so it sends nothing to the cluster and never delays a watch.
3. `views` turn a snapshot and the address's filters into values for `templates`, by the functions that the
   commands use. What is slow or must be read from the cluster (`explain`, history, evidence) goes through
   `answers`, which works in the background and keeps each result for a while.
4. `server` has the routes, and `guard` decides who gets an answer.

Pages are rendered on the server and work without a script. `static/live.js` fetches the same address again
every few seconds, and changes only the elements that differ.
"""
