# `tenon plugin test` runs the task in echoes.in with this patch, and expects the answer in echoes.out.
