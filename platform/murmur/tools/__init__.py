"""How a tool is declared, validated and called."""
