# The recipe, and what no remedy can beat: the same on real text of all 12 directions.
prepare:
  lang-pairs: en-de,en-fr,en-cs
  trainpref: train
  validpref: valid
  testpref: test
  vocab-size: 8000
train:
  arch: mnmt_prepend
  preset: quick
  max-update: 3200
  valid-lines: 300
systems:
  english-pairs:
  every-direction:
    lang-pairs: en-de,en-fr,en-cs,de-fr,de-cs,fr-cs
evaluate:
  evaluations: supervised,zero-shot,through-english
