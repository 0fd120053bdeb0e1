"""Users' files to aligned segments. No torch, no fairseq.

`discovery` finds the `corpora` of a prefix, and each of them gives aligned rows. The reader of a
file with several languages (`table_files`, `localisation`, `wmt`) gives `records`, under the file's
own labels for its languages.
"""
