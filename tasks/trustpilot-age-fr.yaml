extends: [common/trustpilot-fr, common/trustpilot-age]
version: 1
title: Trustpilot age, French
description: Whether the author of a review in French is under 35 or over 45.
mean_characters: 252
expected:
  rows: 4226
  train: 3486
  validation: 387
  test: 349
  fingerprint: db4b24039f24cf56a54c1641a2dde85020731bc0731fa0d8e1a280d955c45900
