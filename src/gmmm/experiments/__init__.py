"""Geographic experiments, staggered rollouts and interrupted series."""
