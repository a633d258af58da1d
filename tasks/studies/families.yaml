question: How much do current models encode about an author?
analysis: families
suite: socioprobe
models:
  - FacebookAI/roberta-base
  - FacebookAI/roberta-large
  - microsoft/deberta-base
  - microsoft/deberta-large
  - microsoft/deberta-v3-xsmall
  - microsoft/deberta-v3-small
  - microsoft/deberta-v3-base
  - microsoft/deberta-v3-large
