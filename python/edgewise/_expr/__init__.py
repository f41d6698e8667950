"""Edge expressions. Python only names arrays and operations; src/expr/ does the rest."""
