"""The public verbs. Each module is imported only when one of its verbs is used."""
