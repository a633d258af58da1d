extends: [common/trustpilot-de, common/trustpilot-gender]
version: 1
title: Trustpilot gender, German
description: The self-reported gender of the author of a review in German.
mean_characters: 258
expected:
  rows: 4896
  train: 4047
  validation: 449
  test: 394
  fingerprint: 729544c41b1f61ec8c0c3cafccaddab62290a87f88c7c0abe22a1aa7c28cec21
