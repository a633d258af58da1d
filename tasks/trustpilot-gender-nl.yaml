extends: [common/trustpilot-nl, common/trustpilot-gender]
version: 1
title: Trustpilot gender, Dutch
description: The self-reported gender of the author of a review in Dutch.
mean_characters: 228
expected:
  rows: 5387
  train: 4480
  validation: 497
  test: 401
  fingerprint: b4aaf8f4e599015ce1227149afe535c7d8642e99ef76428fc41867b497762484
