"""Folding old history into a checkpoint.

A fold has three parts: `plan.prepare` is pure, `summary.summarise` asks a model and may take a
minute, and `commit.commit` builds the checkpoint from what is true by then.
`compactor` drives them.
"""
