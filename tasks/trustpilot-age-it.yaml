extends: [common/trustpilot-it, common/trustpilot-age]
version: 1
title: Trustpilot age, Italian
description: Whether the author of a review in Italian is under 35 or over 45.
mean_characters: 237
expected:
  rows: 3099
  train: 2511
  validation: 279
  test: 300
  fingerprint: b92e964fbdf50d2b4c2f74bbc3ada2f53a56ca795c7cd6bf72c69ac750e3521a
