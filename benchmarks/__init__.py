"""Every measurement of speed and memory. See docs/benchmarking.md.

asv imports each module here in an environment that holds only fastsmooth. So peers are imported
where they are called, and `compare`, which needs more, has no __init__.py for asv to find.
"""
