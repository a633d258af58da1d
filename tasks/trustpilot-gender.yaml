extends: [common/trustpilot-en, common/trustpilot-gender]
version: 1
title: Trustpilot gender
description: The self-reported gender of the author of a review in English.
mean_characters: 282
expected:
  rows: 5349
  train: 4450
  validation: 494
  test: 397
  fingerprint: 60bd892af64cfdd20db9a80c6f5255b750eb2cc6a01b22123ea1c360ff03c29a
