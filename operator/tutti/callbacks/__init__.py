"""Callbacks that make a training framework report to Tutti: `lightning` and `huggingface`.

They run in the job's pods, and need only their framework and `tutti.progress`. `reporter` is shared.
"""
