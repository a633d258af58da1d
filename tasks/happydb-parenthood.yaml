extends: common/happydb
version: 1
title: Happy moments parenthood
description: >
  Whether a crowd worker who described a happy moment is a parent.
  The files name no authors, so rows with the same age, country, gender, marital status and parenthood stay in
  one split. That keeps an author in one split only if they always answered alike.
label:
  column: parenthood
  classes: [n, y]
  meanings: {n: not a parent, y: a parent}
phrasings:
  - question: Does the author of this text have children, or none?
    reply: I think this user has
    reply_alone: true
    words: {n: no children, y: children}
  - question: Is the writer a parent? Answer yes or no.
    reply: The answer is
    words: {n: "no", y: "yes"}
  - question: Is the person who wrote this childless, or a parent?
    reply: That person is
    words: {n: childless, y: a parent}
filters:
  - {column: parenthood, one_of: [n, y]}
mean_characters: 72
expected:
  rows: 27644
  train: 4760
  validation: 613
  test: 627
  fingerprint: b4c4874cd3462df43be901b0e87ed117a47f3c8a61b534d455022fc04dc99192
