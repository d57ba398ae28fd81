"""From run folders and score CSVs to tables, figures and a page. Nothing here imports torch."""
