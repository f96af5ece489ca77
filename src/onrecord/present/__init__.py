"""One outline of each result, rendered for the terminal, Markdown and HTML."""
