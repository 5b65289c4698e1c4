"""A folder for each published system, with its files, scores and judge."""
