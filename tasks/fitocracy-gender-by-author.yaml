extends: fitocracy-gender
version: 1
title: Fitocracy gender, unseen authors
description: >
  fitocracy-gender with none of its 99,930 authors in two splits, so that a probe cannot score by
  recognising the author.
group: op_id
