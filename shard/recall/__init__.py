"""Finding what matters to a query, and wording it for a prompt."""
