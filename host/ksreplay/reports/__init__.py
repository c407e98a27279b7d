"""Reports: `reproduce` and `report` each compose a `Page`, which is written as HTML, LaTeX and CSV."""
