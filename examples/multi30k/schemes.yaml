# The five schemes on parallel text alone, with auto-encoding, and with back-translation too.
prepare:
  lang-pairs: en-de,en-fr,en-cs
  trainpref: train
  validpref: valid
  testpref: test
  vocab-size: 8000
train:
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
  valid-lines: 300
systems:
  plain:
  autoencoding: {autoencode: 0.15, autoencode-noise: 0.2}
  remedies: # After a third of the run, it translates well enough for back-translation to take over.
    restrict-output: true
    autoencode: 0.15
    autoencode-noise: 0.2
    autoencode-end: 0.3333
    back-translate: 0.45
    synthetic-start: 0.3333
grid:
  arch: [mnmt_prepend, mnmt_emb, mnmt_attn, mnmt_dec, mnmt_cpg]
evaluate:
  evaluations: supervised,zero-shot,through-english,round-trip,parallel-pivot
