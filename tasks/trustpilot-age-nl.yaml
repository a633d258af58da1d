extends: [common/trustpilot-nl, common/trustpilot-age]
version: 1
title: Trustpilot age, Dutch
description: Whether the author of a review in Dutch is under 35 or over 45.
mean_characters: 228
expected:
  rows: 4366
  train: 3638
  validation: 404
  test: 319
  fingerprint: ccf13102dc3cdcc6c936b9fa5cfa3be843c2579b61356c5a356b8f6f4bbb40e3
