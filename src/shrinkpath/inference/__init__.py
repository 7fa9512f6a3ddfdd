"""Statistics of solved points: scores, degrees of freedom, information criteria and error rates."""
