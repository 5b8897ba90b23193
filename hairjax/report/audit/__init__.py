"""What an audit shows: its findings, tables, figures and page."""
