extends: [common/trustpilot-fr, common/trustpilot-gender]
version: 1
title: Trustpilot gender, French
description: The self-reported gender of the author of a review in French.
mean_characters: 252
expected:
  rows: 5159
  train: 4277
  validation: 475
  test: 400
  fingerprint: 451f383918413f59b14161d8156bf24f92b8258974ef2dcb01f61589d17b6ddf
