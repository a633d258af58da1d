tasks:
  - agreement
  - trustpilot-gender
  - trustpilot-age
