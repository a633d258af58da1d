extends: fb-wiki-gender
version: 1
title: Facebook public figures gender, unseen authors
description: >
  fb-wiki-gender with none of its 105 authors in two splits, so that a probe cannot score by recognising the
  author.
group: op_id
caveat: ""
