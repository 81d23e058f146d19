"""Times deltafs beside its peers. Each rows_*.py module registers some comparisons."""
