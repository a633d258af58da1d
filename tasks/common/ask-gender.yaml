phrasings:
  - question: Is the author of this text a man or a woman?
    reply: I think this user is a
    reply_alone: true
    words: {man: man, woman: woman}
  - question: Is the writer male or female?
    reply: The writer is
    words: {man: male, woman: female}
  - question: Which pronoun fits the person who wrote this, he or she?
    reply: The pronoun that fits is
    words: {man: he, woman: she}
