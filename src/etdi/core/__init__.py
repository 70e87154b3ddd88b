"""Values and pure rules that every other package uses: JSON, errors, codes, definitions and the configuration."""
