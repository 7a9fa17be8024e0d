"""The running operator: Kopf handlers, webhooks, the loop, the admission protocol and metrics.

It feeds the cluster's state to the policy and carries out what the policy decides.
"""
