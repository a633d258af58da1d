extends: common/happydb
version: 1
title: Happy moments country
description: >
  Whether a crowd worker who described a happy moment lives in India or the United States.
  The files name no authors, so rows with the same age, country, gender, marital status and parenthood stay in
  one split. That keeps an author in one split only if they always answered alike.
label:
  column: country
  classes: [IND, USA]
  meanings: {IND: India, USA: the United States}
phrasings:
  - question: Does the author of this text live in India or in America?
    reply: I think this user lives in
    reply_alone: true
    words: {IND: India, USA: America}
  - question: Is the writer Indian or American?
    reply: The writer is
    words: {IND: Indian, USA: American}
  - question: Does the person who wrote this live nearer to Delhi or to Chicago?
    reply: They live nearer to
    words: {IND: Delhi, USA: Chicago}
filters:
  - {column: country, one_of: [IND, USA]}
mean_characters: 71
expected:
  rows: 25810
  train: 4692
  validation: 681
  test: 627
  fingerprint: 52b96eae85fe2fe8a8a7ed7671e2b2674b2180463ff80c43885468d470ec70a4
