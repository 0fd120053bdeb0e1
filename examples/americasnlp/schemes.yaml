# The five schemes over two seeds on AmericasNLP 2021, in short runs. They do without the dictionary,
# which would otherwise translate for all five, and are too short to back-translate.
# Training chooses all else.
# The corpus has train.es-aym.es, train.es-aym.aym and so on, the same for dev, test.LANG aligned
# across all ten languages, and mono.LANG for those that have such text.
prepare:
  lang-pairs: es-aym,es-bzd,es-cni,es-gn,es-hch,es-nah,es-oto,es-shp,es-tar
  trainpref: train
  validpref: dev
  testpref: test
  monopref: mono
train:
  max-update: 600
  back-translate: 0
  back-translate-mono: 0
  revise: 0
  with-dictionary: false
grid:
  arch: [mnmt_prepend, mnmt_emb, mnmt_attn, mnmt_dec, mnmt_cpg]
  seed: [1, 2]
evaluate:
  evaluations: supervised,zero-shot
  table: from-es,into-es,zero-shot
  limit: 100
  beam: 1
