extends: fb-congress-gender
version: 1
title: Facebook Congress gender, unseen authors
description: >
  fb-congress-gender with none of its 407 authors in two splits, so that a probe cannot score by recognising
  the author.
group: op_id
caveat: ""
