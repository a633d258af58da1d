extends: [common/worry, common/ask-gender]
version: 1
title: COVID worries gender
description: The self-reported sex of a UK adult who wrote about the pandemic for a survey. Each author wrote one text.
label: {column: Sex, classes: [Female, Male], meanings: {Female: written by a woman, Male: written by a man}}
attribute: {name: gender, classes: {man: Male, woman: Female}}
mean_characters: 623
expected:
  rows: 2436
  train: 1950
  validation: 243
  test: 243
  fingerprint: 89767e7366bb8d7477551d79c531201c365cfb71cacd484c55dfcf2594eb63a8
