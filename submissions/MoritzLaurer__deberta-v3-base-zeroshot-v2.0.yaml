model: MoritzLaurer/deberta-v3-base-zeroshot-v2.0
revision: 8e7e5af5983a0ddb1a5b45a38b129ab69e2258e8
trained_on: [cap-sotu]
description: DeBERTa-v3-base after fine-tuning for entailment, on data that include the State of the Union topics.
