question: How much of what a model knows about age and gender is left after fine-tuning on another task?
analysis: stilts
suite: socioprobe
# The first model is the parent of the others.
models:
  - FacebookAI/roberta-large
  - KoichiYasuoka/roberta-large-english-upos
  - Jean-Baptiste/roberta-large-ner-english
  - cointegrated/roberta-large-cola-krishna2020
  - FacebookAI/roberta-large-mnli
  - navteca/roberta-large-squad2
  - howey/roberta-large-sst2
