extends: rtgender
subsample: 20000
