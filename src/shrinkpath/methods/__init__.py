"""The ways of fitting a path, one to a file. Each is a `Method` and the `Fitter` that it binds to rows."""
