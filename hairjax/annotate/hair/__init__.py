"""The built-in facial-hair model: the three attributes of the CS/FH rule, apparent sex, a mask."""

from hairjax.annotate.hair.model import HairModel, HairPrediction, load_hair_model

__all__ = ["HairModel", "HairPrediction", "load_hair_model"]
