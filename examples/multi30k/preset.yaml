# The five schemes with the recipe's settings.
prepare:
  lang-pairs: en-de,en-fr,en-cs
  trainpref: train
  validpref: valid
  testpref: test
  vocab-size: 8000
train:
  preset: quick
  max-update: 3200
  valid-lines: 300
grid:
  arch: [mnmt_prepend, mnmt_emb, mnmt_attn, mnmt_dec, mnmt_cpg]
evaluate:
  evaluations: supervised,zero-shot,through-english,round-trip,parallel-pivot
