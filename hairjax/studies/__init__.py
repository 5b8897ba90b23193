"""Studies: tables and figures whose rows are training runs."""

from hairjax.studies.layout import Figure, Row, Study, Table

__all__ = ["Figure", "Row", "Study", "Table"]
