extends: [common/worry, common/ask-age]
version: 1
title: COVID worries age
description: >
  Whether a UK adult who wrote about the pandemic for a survey is under 35 or over 45. Each author wrote one text.
label:
  column: age
  missing: [NA]
  ranges:
    young: {below: 35}
    old: {above: 45, below: 120}
  meanings: {young: under 35, old: over 45}
attribute: {name: age, classes: {young: young, old: old}}
mean_characters: 623
expected:
  rows: 1868
  train: 1496
  validation: 186
  test: 186
  fingerprint: 48634b2b64577511eed1292307f0d8b77a95ab36228d78f0602321214fca4ef4
