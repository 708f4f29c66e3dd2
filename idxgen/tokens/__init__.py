"""Windows of tokens, cut from documents that are laid end to end."""
