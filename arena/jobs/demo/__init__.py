"""`arena demo`: a synthetic set, judged and shown beside its true order."""
