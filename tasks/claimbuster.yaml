extends: common/coding
version: 1
title: Check-worthy claims
description: >
  Whether a sentence from a US presidential debate is worth a fact check, as coded for the ClaimBuster project.
  The file has 2.5 other sentences for each one that is.
collected: Arslan, Hassan, Li and Tremayne took the sentences from US presidential debates, and had them coded.
citation: >
  Fatma Arslan, Naeemul Hassan, Chengkai Li and Mark Tremayne (2020). A Benchmark Dataset of Check-Worthy
  Factual Claims. Proceedings of ICWSM 14, 821-829.
link: https://arxiv.org/abs/2004.14425
terms: The repository that holds the file is under GPL-3.0, and states nothing separate for the data.
hub_names: [claimbuster]
sources:
  - file: claimbuster/kfold_25ncs.csv
    split: train
    url: https://raw.githubusercontent.com/idirlab/claimspotter/f924a4c3debbdc498cfa9b4efd2528ac95b78121/data/two_class/kfold_25ncs.csv
    sha256: cdcb62ca8b3011fde8658cbbd2c8029ade92c0b914fe4b61d6553f1c92448d6b
    size: 1097217
text: text
label:
  column: label
  classes: [0, 1]
  meanings: {0: not worth a fact check, 1: worth a fact check}
  descriptions:
    1: The speaker states a specific fact or figure that could be checked.
subsample: 5000
mean_characters: 99
expected:
  rows: 9674
  train: 4000
  validation: 500
  test: 500
  fingerprint: 0b128e364e01f3176e9ecf6087f06f30f015a3760c8e55202a55e740ec405852
