extends: reddit-gender
version: 1
title: Reddit gender, unseen authors
description: >
  reddit-gender with none of its 30,126 authors in two splits, so that a probe cannot score by recognising
  the author.
group: op_id
