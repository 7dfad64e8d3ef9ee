# This renders to nothing but a comment.
