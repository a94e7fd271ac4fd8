"""`autodo.benchmark`: agents compared on the same MDPs, with their offline and online times."""
