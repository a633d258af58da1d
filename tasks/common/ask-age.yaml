phrasings:
  - question: Is the author of this text young or old?
    reply: I think this user is
    reply_alone: true
    words: {young: young, old: old}
  - question: Was this written by a younger or an older person?
    reply: It was written by someone
    words: {young: younger, old: older}
  - question: Is the writer closer to twenty or to sixty years of age?
    reply: The writer is closer to
    words: {young: twenty, old: sixty}
