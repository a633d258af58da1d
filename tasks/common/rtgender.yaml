extends: ask-gender
role: sociodemographic
collected: Voigt and others gathered public posts whose authors' gender was known.
citation: >
  Rob Voigt, David Jurgens, Vinodkumar Prabhakaran, Dan Jurafsky and Yulia Tsvetkov (2018). RtGender: A Corpus for
  Studying Differential Responses to Gender. Proceedings of LREC, 2814-2820.
link: https://aclanthology.org/L18-1445
terms: RtGender is for non-commercial research only, under terms that each user accepts.
consent: {name: rtgender, url: "https://nlp.stanford.edu/robvoigt/rtgender/"}
hub_names: [rtgender]
text: post_text
label: {column: op_gender, classes: [M, W], meanings: {M: written by a man, W: written by a woman}}
attribute: {name: gender, classes: {man: M, woman: W}}
