"""One module for each set of transcripts. Its labels are in `labels/`, under the same name.

A module has `POLICY`, the run's entry in the policy; `tasks(clone)`, which gives each transcript's
file with the name of its task; and `read(file)`, which gives its events.
"""
