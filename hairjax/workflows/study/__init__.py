"""Run a study: plan it, train its runs here or on Slurm, and report on them."""

from hairjax.studies.plan import plan_study
from hairjax.workflows.study.launch import report_study, run_study, submit_study, write_plan

__all__ = ["plan_study", "report_study", "run_study", "submit_study", "write_plan"]
