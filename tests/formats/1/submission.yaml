model: FacebookAI/roberta-base
revision: e2da8e2f811d1448a5b465c236feacd80ffbac7b
trained_on: []
description: A sample.
link: https://example.org
