"""Sources of features. Each turns what `--model` names into the `Subject` that a protocol scores."""
