model: FacebookAI/roberta-large
revision: 722cf37b1afa9454edce342e7895e588b6ff1d59
trained_on: []
