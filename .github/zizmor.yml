rules:
  self-repository:
    # actionlint does not accept the `$/` form that this rule asks for.
    disable: true
