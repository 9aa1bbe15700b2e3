"""TabMixer as functions of its weights.

Every tensor has a leading member axis: a pack of independent models, such as one per fold, runs as one.
"""
