"""The local line that minimises the kernel-weighted check loss, at nodes a short way apart."""

from fastsmooth._engine.quantiles.nodes import fit_nodes, pick_nodes

__all__ = ["fit_nodes", "pick_nodes"]
