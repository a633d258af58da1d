model: distilbert/distilgpt2
revision: 2290a62682d06624634c1f46a6ad5be0f47f38aa
trained_on: []
