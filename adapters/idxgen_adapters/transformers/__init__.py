"""A Hugging Face Trainer that takes plans, resumes exactly on any hardware, and evaluates each row once."""

from .mixin import PlanMixin, PlanTrainer

__all__ = ["PlanMixin", "PlanTrainer"]
