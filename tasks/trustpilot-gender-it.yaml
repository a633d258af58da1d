extends: [common/trustpilot-it, common/trustpilot-gender]
version: 1
title: Trustpilot gender, Italian
description: The self-reported gender of the author of a review in Italian.
mean_characters: 237
expected:
  rows: 4206
  train: 3418
  validation: 379
  test: 390
  fingerprint: f4ce81703e29fcfbe911078798780fbc519efb60c28ce1c345c967bfa12edc98
