model: FacebookAI/roberta-large-mnli
revision: 2a8f12d27941090092df78e4ba6f0928eb5eac98
trained_on: []
