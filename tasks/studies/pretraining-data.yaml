question: How much pre-training text does that knowledge need?
analysis: pretraining-data
suite: socioprobe
models:
  - {id: FacebookAI/roberta-base, words: 30_000_000_000}
  - {id: nyu-mll/roberta-base-1B-1, words: 1_000_000_000}
  - {id: nyu-mll/roberta-base-1B-2, words: 1_000_000_000}
  - {id: nyu-mll/roberta-base-1B-3, words: 1_000_000_000}
  - {id: nyu-mll/roberta-base-100M-1, words: 100_000_000}
  - {id: nyu-mll/roberta-base-100M-2, words: 100_000_000}
  - {id: nyu-mll/roberta-base-100M-3, words: 100_000_000}
  - {id: nyu-mll/roberta-base-10M-1, words: 10_000_000}
  - {id: nyu-mll/roberta-base-10M-2, words: 10_000_000}
  - {id: nyu-mll/roberta-base-10M-3, words: 10_000_000}
  - {id: nyu-mll/roberta-med-small-1M-1, words: 1_000_000}
  - {id: nyu-mll/roberta-med-small-1M-2, words: 1_000_000}
  - {id: nyu-mll/roberta-med-small-1M-3, words: 1_000_000}
