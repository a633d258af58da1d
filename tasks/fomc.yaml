extends: common/coding
version: 1
title: Central bank stance
description: >
  Whether a sentence of the US Federal Open Market Committee is dovish, hawkish or neutral, as collected and
  coded for the paper cited.
collected: Shah, Paturi and Chava took the sentences from the Federal Reserve's communications, and had them coded.
citation: >
  Agam Shah, Suvan Paturi and Sudheer Chava (2023). Trillion Dollar Words: A New Financial Dataset, Task &
  Market Analysis. Proceedings of ACL, 6664-6679.
link: https://doi.org/10.18653/v1/2023.acl-long.368
terms: CC BY-NC 4.0.
hub_names: [fomc_communication]
sources:
  - file: fomc/lab-manual-split-combine-train-5768.xlsx
    split: train
    url: https://raw.githubusercontent.com/gtfintechlab/fomc-hawkish-dovish/98646987452b326507479cf641571b33814bb73f/training_data/test-and-training/training_data/lab-manual-split-combine-train-5768.xlsx
    sha256: a4157414bf60cdcedec07d2ab9a7d253214b991ab9f9e03300c00056f5a2032c
    size: 198192
  - file: fomc/lab-manual-split-combine-test-5768.xlsx
    split: test
    url: https://raw.githubusercontent.com/gtfintechlab/fomc-hawkish-dovish/98646987452b326507479cf641571b33814bb73f/training_data/test-and-training/test_data/lab-manual-split-combine-test-5768.xlsx
    sha256: d8a54d486bec780f0409b8d7f19c566a3b85ceb6560a15e5016feb3c565f615b
    size: 55113
text: sentence
label:
  column: label
  classes: [0, 1, 2]
  meanings: {0: dovish (for easier money), 1: hawkish (for tighter money), 2: neutral}
  descriptions:
    0: The economy is weak or inflation is low, which calls for easier monetary policy.
    1: The economy is strong or inflation is high, which calls for tighter monetary policy.
mean_characters: 194
expected:
  rows: 2480
  train: 1728
  validation: 192
  test: 496
  fingerprint: 57fbe23366d0320de8e3fd69a35222a22d53557b5e9fcc08a72d4a3541d94bfe
