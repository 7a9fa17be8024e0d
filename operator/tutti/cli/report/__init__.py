"""The forms of `tutti report` and `tutti history`. The sums are made by `tutti.policy.explaining.gpu_time`.

`options` reads the period and the rates, and `source` the records. `tables` turns the sums into rows for the
terminal, `data` into CSV and JSON, and `page` into one HTML page that loads nothing, with `charts`.
`tutti ui` shows the same `body.html`. `decisions` is the whole of `tutti history`. Names come from users, so
each form keeps them as text: never markup, and never a formula.
"""
