"""The forms of `tutti report`. The sums are made by `tutti.policy.explaining`, from PodGroups' status.

`tables` turns them into rows for the terminal, CSV and data, and `page` into one HTML page that loads
nothing. Names come from users, so each form keeps them as text: never markup, and never a formula.
"""
