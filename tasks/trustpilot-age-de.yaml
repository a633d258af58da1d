extends: [common/trustpilot-de, common/trustpilot-age]
version: 1
title: Trustpilot age, German
description: Whether the author of a review in German is under 35 or over 45.
mean_characters: 258
expected:
  rows: 4121
  train: 3417
  validation: 379
  test: 322
  fingerprint: c4f84a34ec00cb2f60a28c576db634b6ce4e7d5b39159cbe054f453dba995033
