"""tfkeep beside its peers; run it with scripts/bench."""
