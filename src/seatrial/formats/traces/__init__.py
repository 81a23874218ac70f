"""What production leaves behind, as transcripts.

`files` reads any of it. `otlp` and `exports` give spans, which `names` interprets and `transcripts` joins; `logs` reads
records of messages. Both leave the messages themselves to `content`.
"""
