"""Parts of the report that show what the twin was used for.

Each module has `view(study, pictures)`, which gives what the template of its name shows as `view`, or None to leave it
out. It may add to `pictures`.
"""
