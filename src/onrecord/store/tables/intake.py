"""Model connections and spans that await their trace."""
