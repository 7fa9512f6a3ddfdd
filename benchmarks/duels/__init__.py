"""Races for the methods that glmnet lacks. The lists `DUELS` of these modules make up the suite `methods`."""
