"""Tutti against kube-scheduler alone, which is the floor, and against Kueue, on a real control plane."""
