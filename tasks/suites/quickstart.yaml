description: A first run, with two synthetic tasks.
tasks:
  - word-kinds
  - agreement
  - trustpilot-gender
  - trustpilot-age
