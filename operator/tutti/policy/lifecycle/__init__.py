"""What happens next to one gang: its phase, its grace period, its retries and its accounts.

`Lifecycle.step` gives the status to store and the effects to carry out before storing it. Whatever must
follow a stored decision is asked for by the next step, so a crash between any two writes loses nothing.
"""
