extends: [common/trustpilot-en, common/trustpilot-age]
version: 1
title: Trustpilot age
description: Whether the author of a review in English is under 35 or over 45.
mean_characters: 282
expected:
  rows: 4498
  train: 3736
  validation: 415
  test: 341
  fingerprint: 047ac8e2f14683d5971772d9a8d4ed3b18aff7c994c66d359e3ef26aaf4cfc44
