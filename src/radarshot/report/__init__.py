"""HTML reports, tables and plots of evaluations, studies and data sets."""
