"""The results of an experiment folder: tables, plots and the page."""
