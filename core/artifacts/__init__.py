"""From a remedy to changed lines in a repository, or to a refusal with advice. Nothing dumps YAML."""
