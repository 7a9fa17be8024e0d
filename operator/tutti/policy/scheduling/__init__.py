"""Who is placed, who waits and why, and who is evicted.

`scheduler` is the entry point. It turns each gang into a `request`, and a `round` takes the requests in
`order`: it asks `seating` where they fit and `quota` whether they may, keeps a `reservation` for the first
that must wait, and has `evictions` make room where the rules allow. `forecast` answers commands.
"""
