extends: common/coding
version: 1
title: Environmental claims
description: >
  Whether a sentence from a firm's report or earnings call makes an environmental claim. The data's authors
  collected the sentences, and experts coded them.
collected: Stammbach and others took the sentences from firms' reports and calls, and experts coded them.
citation: >
  Dominik Stammbach, Nicolas Webersinke, Julia Anna Bingler, Mathias Kraus and Markus Leippold (2023).
  Environmental Claim Detection. Proceedings of ACL.
link: https://arxiv.org/abs/2209.00507
terms: CC BY-NC-SA 4.0, by the authors' card on the Hugging Face Hub.
hub_names: [environmental_claims]
sources:
  - file: environmental-claims/train.jsonl
    split: train
    url: https://raw.githubusercontent.com/dominiksinsaarland/environmental_claims/7f3a8c1e7f689bbfb67184ab81d56f1214e9d790/data/train.jsonl
    sha256: c8210e69f55e8f233ad84741dc44395a9b0f9407c346051218d11f38ba4e5de1
    size: 375802
  - file: environmental-claims/dev.jsonl
    split: validation
    url: https://raw.githubusercontent.com/dominiksinsaarland/environmental_claims/7f3a8c1e7f689bbfb67184ab81d56f1214e9d790/data/dev.jsonl
    sha256: 03cdb43c57c1080df4e3c879e51979e47c7bc7214a49f5a6c8a20ab783bc89e2
    size: 46730
  - file: environmental-claims/test.jsonl
    split: test
    url: https://raw.githubusercontent.com/dominiksinsaarland/environmental_claims/7f3a8c1e7f689bbfb67184ab81d56f1214e9d790/data/test.jsonl
    sha256: 49bc5ed6b2a6d01a9be5ecf900bac94992c9084b5c9fe95ad305ac54343948d8
    size: 46484
text: text
label:
  column: label
  classes: [0, 1]
  meanings: {0: no claim, 1: an environmental claim}
  descriptions:
    1: The company claims that it or its products are good for the environment.
mean_characters: 151
expected:
  rows: 2647
  train: 2117
  validation: 265
  test: 265
  fingerprint: 7002f791e06ae5d718a2258de6079766b4a25de10c8bbaf8e4f9a1564200adae
