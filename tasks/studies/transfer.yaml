question: Does what a probe learns about authors in one corpus hold in another?
analysis: transfer
suite: [lite, authors]
models:
  - FacebookAI/roberta-base
  - sentence-transformers/all-MiniLM-L6-v2
