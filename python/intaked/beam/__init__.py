"""The engine as a transform for Apache Beam. `python -m intaked.beam` is a whole pipeline."""

from intaked.beam._transform import Cleanse, Cleansed

__all__ = ["Cleanse", "Cleansed"]
