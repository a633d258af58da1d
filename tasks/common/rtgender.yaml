role: sociodemographic
citation: Voigt and others (2018), RtGender.
terms: RtGender is for non-commercial research only, under terms that each user accepts.
consent: {name: rtgender, url: "https://nlp.stanford.edu/robvoigt/rtgender/"}
hub_names: [rtgender]
text: post_text
label: {column: op_gender, classes: [M, W]}
