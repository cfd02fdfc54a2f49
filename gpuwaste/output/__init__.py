"""Reports for a terminal, a program or a spreadsheet. Names from the cluster stay text in each."""
