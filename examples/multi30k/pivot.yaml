# The recipe, auto-encoding with back-translation, and neither, each for about as long.
prepare:
  lang-pairs: en-de,en-fr,en-cs
  trainpref: train
  validpref: valid
  testpref: test
  vocab-size: 8000
train:
  arch: mnmt_prepend
  valid-lines: 300
systems:
  preset:
    preset: quick
    max-update: 3200
  remedies:
    preset: paper
    model-size: tiny
    dropout: 0
    max-tokens: 1024
    update-freq: 2
    max-update: 2400
    optimizer: mnmt_muon
    lr: 0.009
    momentum: 0.85
    weight-decay: 0.05
    warmup-updates: 50
    decay-fraction: 0.7
    restrict-output: true
    autoencode: 0.15
    autoencode-noise: 0.2
    autoencode-end: 0.3333
    back-translate: 0.45
    synthetic-start: 0.3333
  restricted: # With no synthetic pairs to make, it gets through a quarter more updates.
    preset: paper
    model-size: tiny
    dropout: 0
    max-tokens: 1024
    update-freq: 2
    max-update: 3000
    optimizer: mnmt_muon
    lr: 0.009
    momentum: 0.85
    weight-decay: 0.05
    warmup-updates: 50
    decay-fraction: 0.7
    restrict-output: true
evaluate:
  evaluations: supervised,zero-shot,through-english
